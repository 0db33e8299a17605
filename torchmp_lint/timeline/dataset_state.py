"""What a DataLoader's worker keeps on its copy of the dataset, and who would read that."""

from __future__ import annotations

from enum import Enum, auto

from ..syntax import nodes as ir
from .events import DatasetChange, Launch
from .facts import Tag, Whole
from .frames import Site
from .happens_before import may_precede
from .timeline import Timeline
from .uses import parent
from .values import (
    CONTAINERS,
    FALSE,
    NONE,
    Const,
    Kind,
    Obj,
    Value,
    alternatives,
    changed_settings,
    known,
    objects,
    options,
)

_PRIVATE_ARRAYS = ("numpy.zeros", "numpy.ones", "numpy.empty", "numpy.full", "collections.Counter")
_MAPS = ("map", "imap", "imap_unordered", "starmap", "thread_map")
_HANDLES = (Kind.FILE, Kind.GENERATOR)


class Purpose(Enum):
    SAMPLE_CACHE = auto()
    """It has an entry for each sample, so only a later epoch can use it."""
    OTHER_CACHE = auto()
    COUNTER = auto()
    """It only grows, and the worker acts on it."""
    RECORD = auto()
    """The worker has no use for it that a later epoch would miss."""


def purpose_of(timeline: Timeline, change: DatasetChange) -> Purpose | None:
    """None if it is no cache, counter or record: a handle, a setting, or work on one sample."""
    statement, owner = change.site.statement, change.owner
    if _parent_fills_it(timeline, change):
        return None
    if isinstance(change.key, str):
        if not isinstance(statement, ir.AugAssign) and not _own_looks(timeline, change, True):
            return None
        is_number = all(isinstance(known(each), int | float) for each in _values_before(change))
        if not is_number or _is_own_share(change):
            return None
        return Purpose.COUNTER if _steers(timeline, change) else Purpose.RECORD
    if change.key == Whole.VALUES:
        return Purpose.RECORD if owner.kind is Kind.TENSOR and _stores_item(statement) else None
    if change.key != Whole.CONTENTS or not _is_attribute(timeline, change):
        return None
    if change.entry is None:
        is_added = isinstance(node := change.site.node, ir.Call) and _adds(node)
        return Purpose.RECORD if is_added and owner.kind is Kind.LIST else None
    index, value = change.entry
    if objects(value, *_HANDLES) or not (
        owner.kind in CONTAINERS or owner.maker in _PRIVATE_ARRAYS
    ):
        return None
    # A cache is filled only after a look that misses.
    is_cache = isinstance(statement, ir.Assign) and _is_conditional(change)
    if not is_cache or isinstance(value, Const) or not _own_looks(timeline, change, False):
        return Purpose.RECORD
    return Purpose.SAMPLE_CACHE if _names_sample(timeline, change, index) else Purpose.OTHER_CACHE


def _parent_fills_it(timeline: Timeline, change: DatasetChange) -> bool:
    """Whether the parent runs the same code in a loop of its own, as it does to warm a cache."""
    assert change.process.parent is not None
    return any(
        frame.code_id == change.site.frame.code_id
        and (frame.scope.loops or (frame.call and any(map(_calls_for_each, frame.call.stack()))))
        for frame in timeline.frames_of(change.process.parent)
    )


def _is_own_share(change: DatasetChange) -> bool:
    """Whether it is moved by a multiple of the worker's number, as the start of a shard is."""
    frame, statement, _ = change.site
    workers = change.process.worker_loop
    if statement is None or workers is None:
        return False
    products = (e for e in ir.walk(statement) if isinstance(e, ir.Operation) and e.op == "*")
    factors = {factor for each in products for factor in each.operands}
    values = (each for node, value in frame.seen if node in factors for each in objects(value))
    return any(each.index_of is workers and not _is_index(each) for each in values)


def _calls_for_each(site: Site) -> bool:
    match site.node:
        case ir.Call(func=ir.Attribute(name=name) | ir.Name(id=name)):
            return name in _MAPS
    return False


def _values_before(change: DatasetChange) -> list[Value]:
    """The worker's writes have been taken back, so these are the parent's."""
    owner, name = change.owner, str(change.key)
    return alternatives(owner.attrs.get(name) or (owner.cls and owner.cls.find(name)) or NONE)


def _stores_item(statement: ir.Stmt | None) -> bool:
    match statement:
        case ir.Assign(targets=[target]) | ir.AugAssign(target=target):
            return isinstance(target, ir.Subscript) and isinstance(target.value, ir.Attribute)
    return False


def _adds(call: ir.Call) -> bool:
    return isinstance(call.func, ir.Attribute) and call.func.name in ("append", "add", "extend")


def _is_attribute(timeline: Timeline, change: DatasetChange) -> bool:
    """False for one sample's own list or dictionary, which the worker only edits on its way."""
    looks = timeline.looks(change.process, change.owner, change.key)
    return any(isinstance(each.node, ir.Attribute) for each in looks)


def _own_looks(timeline: Timeline, change: DatasetChange, is_inside: bool) -> list[Site]:
    """The worker's reads of it, within the statement that changes it or else outside that."""
    statement = change.site.statement or change.site.node
    return [
        each
        for each in timeline.looks(change.process, change.owner, change.key)
        if is_inside
        == (each.unit is change.site.unit and statement.start <= each.node.start < statement.end)
    ]


def _is_conditional(change: DatasetChange) -> bool:
    """The text counts too, since the analysis sees only a cache's first use, and decides a look."""
    assert change.process.launch is not None
    site, function = change.site, change.site.frame.function
    nodes = ir.walk(function.code.body) if function else ()
    tests = [n for n in nodes if isinstance(n, ir.If | ir.Try) and n.start < site.node.start]
    if tests:
        return not all(map(_compares_locals, tests))
    return bool(change.path - change.process.launch.path)


def _compares_locals(statement: ir.Stmt) -> bool:
    """`if padding > 0` is about the sample, and is no look in a cache."""
    match statement:
        case ir.If(test=ir.Operation(op="<" | "<=" | ">" | ">=") as test):
            return not any(isinstance(each, ir.Subscript) for each in ir.walk(test))
    return False


def _steers(timeline: Timeline, change: DatasetChange) -> bool:
    """False for one that is reset, or counts only some samples, or is only taken modulo."""
    assert change.process.launch is not None
    writes = [
        each
        for each in change.process.all(DatasetChange)
        if (each.owner, each.key, each.loader) == (change.owner, change.key, change.loader)
    ]
    resets = any(
        isinstance(node, ir.Assign)
        and node is not change.site.statement
        and any(isinstance(t, ir.Attribute) and t.name == change.key for t in node.targets)
        for frame in timeline.frames_of(change.process)
        if frame.function is not None
        for node in ir.walk(frame.function.code.body)
    )
    if resets or len(writes) > 1 or change.path - change.process.launch.path:
        return False
    holders = map(parent, _own_looks(timeline, change, False))
    return any(
        not isinstance(each, ir.Format) and not (isinstance(each, ir.Operation) and each.op == "%")
        for each in holders
    )


def _names_sample(timeline: Timeline, change: DatasetChange, key: Value) -> bool:
    """Whether it is the sample's index, or what a list has at that index."""
    if _is_index(key):
        return True
    for frame in timeline.frames_of(change.process):
        indexes = {node for node, value in frame.seen if _is_index(value)}
        for node, value in frame.seen:
            if value is key and isinstance(node, ir.Subscript) and node.index in indexes:
                return True
    return False


def _is_index(value: Value) -> bool:
    return isinstance(value, Obj) and value.tag is Tag.SAMPLE_INDEX


def persistence(loader: Obj, workers: str | int) -> set[object]:
    """What `persistent_workers` may be, given the settings that do not also choose the count."""
    counts = options(loader.attrs.get(workers))
    of_count = {value for _, value in counts} | {e.subject for when, _ in counts for e in when}
    given = options(loader.attrs.get("persistent_workers", FALSE))
    usual = [value for when, value in given if changed_settings(when) <= of_count]
    return {known(each) for each in usual or [value for _, value in given]}


def restart_of(timeline: Timeline, change: DatasetChange) -> Launch | None:
    """A later start of the same loader's workers."""
    launch, loader = change.process.launch, change.loader
    assert launch is not None
    if persistence(loader, launch.launcher.workers) != {False}:
        return None
    for later in launch.process.all(Launch) if loader.exact else ():
        if later.handle is not loader or not may_precede(launch, later, beyond=change.owner.loops):
            continue
        # A look at the first batch fills next to nothing.
        if later is launch or _is_whole_pass(launch.site):
            return later
    return None


def _is_whole_pass(site: Site) -> bool:
    nodes = ir.walk(site.statement or site.node, into_functions=False)
    return "builtins.iter" not in site.frame.library_calls.values() and not any(
        isinstance(node, ir.Jump) and node.kind == "break" for node in nodes
    )


def parents_look(timeline: Timeline, launch: Launch, change: DatasetChange) -> Site | None:
    """Where the parent reads it after the workers have started."""
    workers_code = {frame.code_id for frame in timeline.frames_of(change.process)}
    reached = {site.frame: site.node.end for site in launch.site.stack()}
    for look in timeline.looks(launch.process, change.owner, change.key):
        frame, holder = look.frame, parent(look)
        is_later = (
            look.node.start > reached[frame]
            if frame in reached
            else frame.scope.born > launch.index
        )
        is_reset = isinstance(holder, ir.Attribute) and holder.name in ("clear", "zero_", "fill_")
        # Only a store into a dictionary can change a length.
        keeps_length = change.entry is not None and change.owner.kind is not Kind.DICT
        is_blind = keeps_length and _is_length(look, holder)
        if is_later and not (is_reset or is_blind) and frame.code_id not in workers_code:
            return look
    return None


def _is_length(look: Site, holder: ir.Node | None) -> bool:
    call = parent(look.at(holder)) if isinstance(holder, ir.Argument) else None
    return isinstance(call, ir.Call) and look.frame.library_name(call) == "builtins.len"
