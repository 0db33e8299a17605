"""Finds the expressions by which a region can name what it locks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...interpreter.payloads import has_memory
from ...models.tables.calls import Meaning, meaning_of
from ...syntax import nodes as ir
from ...timeline.events import Access, Step
from ...timeline.facts import State
from ...timeline.frames import Frame, Site
from ...timeline.values import (
    CONTAINERS,
    External,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    not_none,
    objects,
    storages_of,
)
from ..evidence import Evidence
from ..lookup import is_set_on_every_path, variable
from ..plan import Withheld, where
from ..scoping import bound_in, root_name, targets_in
from .entering import other_caller
from .regions import Region

# The most natural way to name some storages comes first.
_RANK = {Kind.MODEL: 0, **dict.fromkeys(CONTAINERS, 2), Kind.TENSOR: 3, Kind.OPTIMIZER: 4}
_HELD = 1
_MAKE_MODELS = (Meaning.LAYER, Meaning.MODULE_LIST, Meaning.READY_MODEL)


@dataclass(frozen=True)
class _Candidate:
    text: str
    storages: frozenset[Obj]
    rank: int
    site: Site


class Argument(NamedTuple):
    text: str
    doubt: str
    """Why it may have no tensors in some run, which the runtime refuses."""


def arguments(evidence: Evidence, region: Region) -> list[Argument]:
    usable = _usable_nodes(evidence, region)
    chosen: dict[str, _Candidate] = {}
    for section in region.sections:
        candidates = list(_candidates(evidence, region, section.sites[0], usable))
        for access in sorted(section.accesses, key=lambda each: not isinstance(each, Step)):
            if not _cover(access, candidates, chosen):
                raise Withheld(f"no expression at {where(section.sites[0])} names the shared model")
    return [Argument(text, _doubt(evidence, region, each)) for text, each in chosen.items()]


def _doubt(evidence: Evidence, region: Region, chosen: _Candidate) -> str:
    site, unit = chosen.site, region.span.unit
    nodes = (node for each in region.span.statements for node in ir.walk(each))
    same = {node for node in nodes if isinstance(node, ir.Expr) and unit.text(node) == chosen.text}
    for run in evidence.runs_of(site.frame):
        values = [value for node, value in run.seen if node in same]
        # A function is recorded only where it is called.
        values += [callee for call, callee, _ in run.calls if call.func in same]
        for value in values:
            if not all(map(_may_be_locked, alternatives(not_none(value)))):
                return f"`{chosen.text}` at {where(site)} is not always known to hold tensors"
    # An optimizer cannot be made without parameters.
    if chosen.rank == _RANK[Kind.OPTIMIZER]:
        return ""
    return other_caller(evidence, site, chosen.storages)


def _may_be_locked(value: Value) -> bool:
    """Any library's object counts as a model once it is asked for its `state_dict`."""
    if isinstance(value, Obj) and value.kind is Kind.MODEL and value.cls is None and value.maker:
        is_shared = any(State.SHARED in each.state for each in storages_of(value))
        return is_shared or meaning_of(value.maker) in _MAKE_MODELS
    if isinstance(value, Obj) and value.kind in CONTAINERS:
        return _has_tensors_or_nothing(value)
    return bool(objects(value, *_RANK, Kind.INSTANCE))


def _has_tensors_or_nothing(container: Obj) -> bool:
    """The runtime takes an empty one, but not one that is left with None or a name."""
    entries = container.items.values()
    is_sure = container.exact or container.kind is Kind.DICT
    return all(isinstance(each, Obj) for value in entries for each in alternatives(value)) or any(
        is_sure and isinstance(each, Obj) and storages_of(each) for each in entries
    )


def _cover(access: Access, candidates: list[_Candidate], chosen: dict[str, _Candidate]) -> bool:
    """Add to `chosen` until it names all that the access touches."""

    def preference(each: _Candidate) -> tuple[object, ...]:
        is_optimizer = isinstance(access, Step) and each.rank == _RANK[Kind.OPTIMIZER]
        return each.text not in chosen, not is_optimizer, each.rank, -len(each.storages), each.text

    missing = set(access.shared)
    by_tensors: set[Obj] = set()
    for candidate in sorted(candidates, key=preference):
        if candidate.storages & missing:
            chosen.setdefault(candidate.text, candidate)
            # A layer's weight and bias are one storage here, so every such tensor is named.
            if candidate.rank == _RANK[Kind.TENSOR]:
                by_tensors |= candidate.storages
            else:
                missing -= candidate.storages
    return missing <= by_tensors


def _usable_nodes(evidence: Evidence, region: Region) -> set[ir.Expr]:
    """The paths in the region, such as `self.model`, that mean the same just before it."""
    span = region.span
    rebound = {span.unit.text(target) for each in span.statements for target in targets_in(each)}
    usable: set[ir.Expr] = set()
    for statement in span.statements:
        nodes = list(ir.walk(statement, into_functions=False))
        rebound |= {
            each.id
            for n in nodes
            if isinstance(n, ir.Clause)
            for each in ir.walk(n.target)
            if isinstance(each, ir.Name)
        }
    certain = set(_certain(span.statements))
    runs = evidence.runs_of(region.sections[0].sites[0].frame)
    # A property or a `__getitem__` would run once more.
    computed = {
        each.call.node
        for timeline in evidence.timelines_running(span.code_id)
        for each in timeline.frames
        if each.call and each.call.statement in span.nested and not _only_returns_path(each)
    }
    for statement in span.statements:
        for node in ir.walk(statement, into_functions=False):
            if isinstance(node, ir.Expr) and _is_path(node):
                parts = [each for each in ir.walk(node) if not isinstance(each, ir.Constant)]
                is_stable = computed.isdisjoint(parts) and rebound.isdisjoint(
                    map(span.unit.text, parts)
                )
                if is_stable and (node in certain or _is_surely_set(region, runs, node)):
                    usable.add(node)
    dereferenced = {
        node.func if isinstance(node, ir.Call) else node.value
        for node in certain
        if isinstance(node, ir.Call | ir.Attribute)
    }
    for frame in runs:
        for node, value in frame.seen:
            if node in usable and node not in dereferenced and not _is_lockable(value):
                usable.discard(node)
    return usable


def _only_returns_path(frame: Frame) -> bool:
    match frame.function.code.body if frame.function else None:
        case ir.Block(statements=[ir.Jump(kind="return", value=ir.Expr() as value)]):
            return _is_path(value)
    return False


def _certain(statements: list[ir.Stmt]) -> Iterator[ir.Node]:
    """What is evaluated whenever the first statement is reached."""
    for statement in statements:
        yield from _always_evaluated(statement)
        if any(isinstance(each, ir.Jump) for each in ir.walk(statement, into_functions=False)):
            return


def _is_path(node: ir.Expr) -> bool:
    if isinstance(node, ir.Subscript):
        return _is_path(node.value) and (
            isinstance(node.index, ir.Constant) or _is_path(node.index)
        )
    return isinstance(node, ir.Name) or (isinstance(node, ir.Attribute) and _is_path(node.value))


def _always_evaluated(node: ir.Node) -> Iterator[ir.Node]:
    yield node
    parts = [child for child in ir.children(node) if isinstance(child, ir.Node)]
    if isinstance(node, ir.Boolean | ir.Conditional | ir.Assert):
        parts = [node.left if isinstance(node, ir.Boolean) else node.test]
    elif isinstance(node, ir.Comprehension):
        parts = [node.clauses[0].iterable]
    elif isinstance(node, ir.With):
        yield from _certain(node.body.statements)
    elif isinstance(node, ir.Code | ir.Case):
        parts = []
    for part in parts:
        yield from _always_evaluated(part)


def _is_surely_set(region: Region, runs: list[Frame], node: ir.Expr) -> bool:
    """For a path that the region uses only sometimes: it has to be lockable in every run."""
    root = root_name(node)
    return (
        root is not None
        and root not in _unset_variables(region)
        and all(_early_objects(run, node) for run in runs)
    )


def _early_objects(run: Frame, node: ir.Expr) -> list[Obj]:
    """What a path stands for. Empty if, on some path, that is unset or is no object."""
    values: list[Value | None] = []
    if isinstance(node, ir.Name):
        values = [run.arguments.get(node.id) or variable(run, node.id)]
    elif isinstance(node, ir.Attribute):
        values = [each.attrs.get(node.name) for each in _early_objects(run, node.value)]
    if all(value and is_set_on_every_path(value) and _is_lockable(value) for value in values):
        return [each for value in values for each in objects(value)]
    return []


def _unset_variables(region: Region) -> set[str]:
    """The local variables that no plain assignment has set before the region."""
    function = region.sections[0].sites[0].frame.function
    unset = set(function.code.names.bound if function else region.span.unit.module.names.bound)
    unset -= {parameter.name for parameter in function.code.parameters} if function else set()
    statement: ir.Stmt | None = region.span.statements[0]
    while statement is not None and not isinstance(statement, ir.FunctionDef):
        siblings = statement.block.statements
        unset.difference_update(
            *(
                bound_in(each)
                for each in siblings[: siblings.index(statement)]
                if isinstance(each, ir.Assign)
            )
        )
        statement = statement.block.owner
    return unset


def _is_lockable(value: Value) -> bool:
    return all(
        isinstance(each, Obj) and (each.kind not in CONTAINERS or bool(storages_of(each)))
        for each in alternatives(value)
    )


def _candidates(
    evidence: Evidence, region: Region, site: Site, usable: set[ir.Expr]
) -> Iterator[_Candidate]:
    frame = site.frame
    for node, value in frame.seen:
        held = objects(value)
        if node not in usable or not held or any(each.is_used_up for each in held):
            continue
        if any(each.aliases is None and region.span.entry(each.site) for each in held):
            continue  # It is not there yet.
        text = region.span.unit.text(node)
        ranks = [_RANK[each.kind] for each in held if each.kind in _RANK and not each.member_of]
        if not ranks and (len(held) != 1 or held[0].cls is None):
            continue
        others = evidence.values_at(frame, node)
        if not ranks:
            alike = [each for value in others for each in objects(value)]
            for found in _attributes(text, held[0], alike, 2):
                yield _Candidate(*found, site)
        elif not any(_has_no_tensors(each) for v in others for each in alternatives(v)):
            yield _Candidate(text, storages_of(value), max(ranks), site)


def _has_no_tensors(value: Value | None) -> bool:
    """The runtime refuses to lock such a value, and the same line may also run with one."""
    if not isinstance(value, Obj):
        return isinstance(value, Function | External)
    if value.kind is Kind.INSTANCE:
        return not any(objects(each) for each in value.attrs.values())
    return value.kind is Kind.MODEL and not any(map(has_memory, storages_of(value)))


def _attributes(
    text: str, holder: Obj, alike: list[Obj], depth: int
) -> Iterator[tuple[str, frozenset[Obj], int]]:
    """The models in a holder's attributes, where every holder that gets here has one."""
    for name, value in holder.attrs.items():
        members = [each.attrs.get(name) for each in alike]
        if not isinstance(value, Obj) or str(name).startswith("__") or value.member_of:
            continue
        if not all(isinstance(each, Obj) and each.kind is value.kind for each in members):
            continue
        if value.kind is Kind.MODEL and any(map(_has_no_tensors, members)):
            continue
        if value.kind is Kind.MODEL:
            yield f"{text}.{name}", storages_of(value), _HELD
        elif value.kind in _RANK and not value.is_used_up:
            yield f"{text}.{name}", storages_of(value), _RANK[value.kind]
        elif value.kind is Kind.INSTANCE and depth > 1:
            yield from _attributes(
                f"{text}.{name}",
                value,
                [each for each in members if isinstance(each, Obj)],
                depth - 1,
            )
