"""What means the same in a forked worker as in its parent, and something else in a spawned one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ...syntax import nodes as ir
from ...timeline.events import Hashing, Payload
from ...timeline.frames import Frame, Site
from ...timeline.values import (
    VAGUE,
    Class,
    External,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    known,
    objects,
)
from ..lookup import Lookup
from ..plan import Plan, named, where
from ..scoping import targets_in
from .parent import Parent, is_assigned

_WRAP_AN_ARRAY = ("torch.from_numpy", "torch.as_tensor", "torch.asarray")
_KEEPS_ORDER = re.compile(r"\.append\(|\] *= *len\(")
_IS = ("is", "is not")
_COPIED_BY_PICKLE = re.compile(r"""(?:\w+\.)?(?:nan|NaN|inf)|b?(["']).{2,}\1""")
_HISTORY = ("__traceback__", "__cause__", "__context__")
_TAKES_A_DESCRIPTOR = re.compile(r"(os|fcntl|select|mmap|termios)\.|(builtins|io)\.open$")


def check(plan: Plan, parent: Parent, loads: list[Payload]) -> None:
    theirs = parent.worker_frames
    ours = [site for site in parent.skipped_nodes if isinstance(site.node, ir.Call | ir.Attribute)]
    if (there := next(filter(None, map(_use_of_id, theirs)), None)) is not None:
        for site in filter(_takes_id, ours):
            plan.doubt(f"the address at {where(there)} would not match that at {where(site)}")
    used = {name for frame in theirs for name in frame.library_calls.values()}
    if any(map(_TAKES_A_DESCRIPTOR.match, used)):
        for site in filter(_keeps_descriptor, ours):
            plan.doubt(f"workers would not inherit the file descriptor of {where(site)}")
    for site in (each for each in ours if getattr(each.node, "name", "") == "next_functions"):
        plan.doubt(f"workers would not inherit the nodes of the graph that {where(site)} takes")
    for site in filter(_changes_definition, parent.skipped_nodes):
        plan.doubt(f"workers would not inherit what {where(site)} does to a definition")
    for site in (site for frame in theirs for site in _tests_of_identity(frame)):
        plan.doubt(f"the `is` at {where(site)} would be false of a value that has been pickled")
    for site in (site for frame in theirs for site in _held_draws(frame)):
        plan.carried = plan.carried or f"the generator of {where(site)}"
    for site, owner in _owners_of("multiprocessing_context", parent.timeline.frames_of_main):
        if any(each.handle in objects(owner) for each in parent.launches):
            plan.doubt(f"{where(site)} would find the runtime's context on the loader")
    _check_function_attributes(plan, ours, theirs)
    _check_subclasses(plan, parent, theirs)
    _check_orders(plan, parent)
    for site in filter(_sets_on_enum_member, ours):
        plan.doubt(f"workers would not inherit what {where(site)} sets on an enum's member")
    sent = {each for load in loads for each in load.objects}
    _check_wrapped_arrays(plan, sent)
    for site, owner in (each for name in _HISTORY for each in _owners_of(name, theirs)):
        if not sent.isdisjoint(objects(owner)):
            plan.doubt(f"pickling leaves out what {where(site)} reads")


def _owners_of(attribute: str, frames: Iterable[Frame]) -> Iterator[tuple[Site, Value]]:
    """The expressions that are asked for it, with their values."""
    for frame in frames:
        for node, value in frame.seen:
            if frame.unit.source.code.startswith(f".{attribute}", node.end):
                yield Site(frame, None, node), value


def _takes_id(site: Site) -> bool:
    """Or a tensor's address, which is another in a copy too."""
    node = site.node
    if ir.called_name(node) == "data_ptr":
        return True
    names = [node.func, *(each.value for each in node.args)] if isinstance(node, ir.Call) else []
    return any(
        isinstance(each, ir.Name)
        and each.id == "id"
        and External("builtins.id") in Lookup([site.frame]).values(each)
        for each in names
    )


def _use_of_id(frame: Frame) -> Site | None:
    sites = (Site(frame, None, call) for call, _, _ in frame.calls)
    return next(filter(_takes_id, sites), None)


def _tests_of_identity(frame: Frame) -> Iterator[Site]:
    """Those against a string or a float, as in `text is np.nan` or `item is STOP`."""
    for node in ir.walk(frame.function.code.body) if frame.function else ():
        operands = node.operands if isinstance(node, ir.Operation) and node.op in _IS else []
        texts = (frame.unit.text(each) for each in operands)
        if any(map(_COPIED_BY_PICKLE.fullmatch, texts)) or (
            operands and _is_plain_sentinel(frame, operands[-1])
        ):
            yield Site(frame, None, node)


def _is_plain_sentinel(frame: Frame, operand: ir.Expr) -> bool:
    """Not an attribute, since the member of an enum stands for its value."""
    return isinstance(operand, ir.Name) and any(
        each.site.library_name == "builtins.float"
        if isinstance(each, Obj)
        else isinstance(known(each), str | bytes | float)
        for each in Lookup([frame]).values(operand)
    )


def _held_draws(frame: Frame) -> Iterator[Site]:
    """`random.uniform` takes its generator along, if it is sent and not looked up."""
    for call, name in frame.library_calls.items():
        if name.startswith(("random.", "numpy.random.")) and "random." not in frame.unit.text(
            call.func
        ):
            yield Site(frame, None, call)


def _keeps_descriptor(site: Site) -> bool:
    match site.node:
        case ir.Call(func=ir.Attribute(name="fileno", value=file)):
            calls = site.frame.library_calls.items()
            takers = (call for call, name in calls if _TAKES_A_DESCRIPTOR.match(name))
            is_used_up = any(each.value is site.node for call in takers for each in call.args)
            return not is_used_up and not site.unit.text(file).startswith("sys.")
    return False


def _changes_definition(site: Site) -> bool:
    """The import makes the registry of `singledispatch` or of an ABC afresh, and defaults too."""
    match site.node:
        case ir.Attribute(name="register", value=owner):
            return any(
                isinstance(each, Function | Class)
                and each.at_import
                and not (isinstance(each, Class) and isinstance(each.find("register"), Function))
                for each in Lookup([site.frame]).values(owner)
            )
        case ir.Attribute(name="__defaults__" | "__kwdefaults__" | "__code__"):
            return is_assigned(site)
        case ir.Delete():
            targets = targets_in(site.node)
            return any(_is_imported(site, e.value) for e in targets if isinstance(e, ir.Attribute))
        case ir.Call(func=ir.Name(id="delattr"), args=[ir.Argument(value=owner), _]):
            return _is_imported(site, owner)
    return False


def _is_imported(site: Site, owner: ir.Expr) -> bool:
    """Whether it is a class or a module that the import makes."""
    values = Lookup([site.frame]).values(owner)
    return any(each.at_import for v in values for each in objects(v, Kind.CLASS, Kind.MODULE))


def _check_function_attributes(plan: Plan, ours: list[Site], theirs: list[Frame]) -> None:
    """A function is sent by name, without what the parent has put in its attributes."""
    touched = [(site, name) for site in ours if (name := _attribute_of_function(site))]
    codes = {each.function.code for each in theirs if touched and each.function}
    nodes = [node for code in codes for node in ir.walk(code)]
    words = {each.name for each in nodes if isinstance(each, ir.Attribute)}
    words |= {str(each.value) for each in nodes if isinstance(each, ir.Constant)}
    for site in (site for site, name in touched if name in words):
        plan.doubt(f"workers would not inherit what {where(site)} may do to a function's attribute")


def _attribute_of_function(site: Site) -> str | None:
    """The name of the one that this uses, if the function is one that the import makes."""
    match site.node:
        case ir.Attribute(name=name, value=owner) if not name.startswith("__"):
            pass
        case ir.Call(
            func=ir.Name(id="setattr"),
            args=[ir.Argument(value=owner), ir.Argument(value=ir.Constant(value=str(name))), _],
        ):
            pass
        case _:
            return None
    owners = Lookup([site.frame]).values(owner)
    is_imported = any(isinstance(each, Function) and each.at_import for each in owners)
    return name if is_imported else None


def _check_subclasses(plan: Plan, parent: Parent, theirs: list[Frame]) -> None:
    for asking, base in _owners_of("__subclasses__", theirs):
        for site in (each for each in parent.skipped_nodes if _may_derive(each, base)):
            plan.doubt(f"{where(asking)} would not find {where(site)}")


def _may_derive(site: Site, base: Value) -> bool:
    bases = site.node.bases if isinstance(site.node, ir.ClassDef) else []
    values = (value for each in bases for value in Lookup([site.frame]).values(each.value))
    return bool({*values} & {*alternatives(base)})


def _sets_on_enum_member(site: Site) -> bool:
    match site.node:
        case ir.Attribute(value=ir.Attribute(value=owner)) if is_assigned(site):
            classes = (e for e in Lookup([site.frame]).values(owner) if isinstance(e, Class))
            return any(e.library_base and e.library_base.name.startswith("enum.") for e in classes)
    return False


def _check_orders(plan: Plan, parent: Parent) -> None:
    """Forked processes agree on the order of a set, so they can number or divide its members."""
    ours = [each for each in parent.skipped if isinstance(each, Hashing)]
    has_siblings = len(parent.workers) > 1 or any(
        each.own_loops or each.handle.kind is not Kind.PROCESS for each in parent.launches
    )
    for worker in parent.workers if ours or has_siblings else ():
        for each in worker.all(Hashing):
            if each.is_order and not _only_visits(each.site):
                plan.doubt(
                    f"processes would disagree on the order of the set at {where(each.site)}"
                )


def _only_visits(site: Site) -> bool:
    loop = site.statement
    if not isinstance(loop, ir.For) or isinstance(loop.iterable, ir.Call):
        return False
    return not _KEEPS_ORDER.search(site.unit.text(loop))


def _check_wrapped_arrays(plan: Plan, sent: set[Obj]) -> None:
    tensors = (each for each in sent if _wraps(each.site))
    for tensor in sorted(tensors, key=lambda each: where(each.site)):
        if not sent.isdisjoint(_arrays_in(tensor.site)):
            plan.doubt(f"{named(tensor)} would no longer share memory with its array")


def _wraps(site: Site) -> bool:
    return site.library_name in _WRAP_AN_ARRAY


def _arrays_in(site: Site) -> Iterator[Obj]:
    for node, value in site.frame.seen:
        if site.node.start <= node.start < site.node.end:
            yield from objects(value, *VAGUE)
