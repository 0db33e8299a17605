"""Where a parent may change, in place, an object that its workers reach as a global."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from ..models.plain_data import operands_of
from ..models.side_effects import is_immutable
from ..models.tables.call_effects import behaviour_of
from ..models.tables.calls import LOGGING_METHODS
from ..syntax import nodes as ir
from ..timeline.effects import Effect
from ..timeline.events import Assignment, GlobalRead, Launch, Opaque, Process, Send
from ..timeline.frames import Frame, Site
from ..timeline.timeline import Timeline
from ..timeline.values import CONTAINERS, VAGUE, Kind, Obj, Scope, has_method, objects
from .scoping import targets_in, top_level_at, top_level_of

_ADVANCED_BY_USE = (Kind.GENERATOR, Kind.ITERATOR, Kind.FILE)
# Of the types that listed calls make, the methods that change the object and also give a result.
_CHANGE_AND_RETURN = frozenset(
    """
    pop popitem popleft setdefault send __next__ fit fit_transform partial_fit read readline
    readlines seek write step reset sample seed
    """.split()
)
_CHANGE_THEIR_ARGUMENT = ("builtins.next", "heapq.", "torch.nn.init.")
_COPY = ("copy", "clone", "astype", "item", "tolist")


class _Use(Enum):
    READ = auto()
    VIEW = auto()
    """It gives something through which the object can be changed."""
    CHANGE = auto()
    UNKNOWN = auto()


class Change(NamedTuple):
    site: Site
    changed: Obj
    top: ir.Stmt | None
    """The script's statement that it happens in."""
    at_import: bool
    is_unknown: bool
    """Whether the object is only handed to code that the analysis cannot see."""


def changes_before(timeline: Timeline, workers: list[Process]) -> list[Change]:
    inherited = _inherited(timeline, workers)
    if not inherited:
        return []
    launches = list(dict.fromkeys(each.launch for each in workers if each.launch))
    changes = changes_to(timeline, inherited)
    return [each for each in changes if not all(follows(each.site, at) for at in launches)]


def changes_to(timeline: Timeline, watched: set[Obj]) -> Iterator[Change]:
    """Those that the main process makes."""
    return _Uses(timeline, watched).changes()


def _inherited(timeline: Timeline, workers: list[Process]) -> set[Obj]:
    """Globals, and also what class attributes, defaults and closures hold."""
    family = [each for worker in workers for each in worker.family()]
    frames = (frame for each in family for frame in timeline.frames_of(each))
    seen = {each.whole for frame in frames for _, value in frame.seen for each in objects(value)}
    seen -= {each.whole for send in timeline.all(Send) for each in send.payload.objects}
    reads = [read for each in family for read in each.all(GlobalRead)]
    seen -= {each for read in reads if read.comes_along for each in read.payload.objects}
    seen |= {each for read in reads if not read.comes_along for each in read.payload.objects}
    viewed = (part for view in filter(_may_be_view, seen) for part in operands_of(view))
    seen |= {each for part in viewed for each in objects(part, *CONTAINERS)}
    return {each for each in seen if each.at_import and each.kind not in (Kind.MODULE, Kind.CLASS)}


def _may_be_view(value: Obj) -> bool:
    """As `TABLE.keys()` and `ChainMap(TABLE)` go on showing the table."""
    if value.kind in VAGUE:
        return value.site.library_name.rpartition(".")[2][:1].isupper()
    return value.is_dict_view


def may_read(frame: Frame, change: Assignment) -> bool:
    """Whether code that an import runs may read what was changed, as a default's value may."""
    owner, outline = change.owner, frame.unit.outline
    has_owner = any(owner in objects(value) for _, value in frame.seen)
    if not isinstance(owner, Scope):
        return has_owner
    path, name = owner.unit.path, change.key if isinstance(change.key, str) else None
    module = path.parent.name if path.stem == "__init__" else path.stem
    taken = [e.names for e in outline.imports if e.module.rpartition(".")[2] == module and e.names]
    return (name is None or outline.mentions(name)) and (
        has_owner
        or (frame.function is not None and frame.unit is owner.unit)
        or any(name is None or name in each or "*" in each for each in taken)
    )


def follows(site: Site, launch: Launch) -> bool:
    """Whether the code runs only once the launch, and any loop around it, is over."""
    last = launch.own_loops[0].site if launch.own_loops else launch.site
    for own, other in zip(site.stack(), last.stack(), strict=False):
        if own.frame is not other.frame:
            return False
        if own.node is not other.node:
            return own.node.start >= (other.statement or other.node).end
    return False


class _Uses:
    """Goes through what the main process does with the objects, and with views of them."""

    def __init__(self, timeline: Timeline, inherited: set[Obj]) -> None:
        self._timeline, self._inherited = timeline, inherited
        self._views: dict[ir.Node, Obj] = {}
        """The expressions that may give a view, each with what it is a view of."""
        self._syntax = cache(_Syntax)
        self._unseen = {each.site.node for each in timeline.main.all(Opaque)}
        self._launchers = {launch.handle.maker for launch in timeline.main.all(Launch)}

    def changes(self) -> Iterator[Change]:
        # The first pass finds the views that calls hand back to earlier frames.
        for is_last in (False, True):
            for frame in self._timeline.frames_of_main:
                for node, value in frame.seen:
                    for each in objects(value):
                        change = self._use(frame, node, each)
                        if change and is_last:
                            yield change

    def _use(self, frame: Frame, node: ir.Expr, value: Obj) -> Change | None:
        whole = value.whole
        viewed = self._views.get(whole.site.node) if whole.kind in (*VAGUE, Kind.TENSOR) else None
        origin = next((each for each in (whole, whole.view_of) if each in self._inherited), viewed)
        if origin is None or is_immutable(value):
            return None
        syntax = self._syntax(frame.function.code if frame.function else frame.unit.module.body)
        parent = syntax.parents.get(node)
        call = syntax.parents.get(parent) if parent else None
        is_dropped = call is not None and isinstance(syntax.parents.get(call), ir.Evaluate)
        if isinstance(parent, ir.Argument) and isinstance(call, ir.Call):
            name = frame.library_name(call)
            # What the program's own functions do with it is seen in their frames.
            is_followed = name in self._launchers if name else call not in self._unseen
            use = _Use.READ if is_followed else _as_argument(value, parent, name, is_dropped)
            result: ir.Node = call
        elif isinstance(parent, ir.Attribute) and isinstance(call, ir.Call) and call.func is parent:
            use, result = _as_receiver(value, parent.name, is_dropped), call
        else:
            use = _as_operand(value, node, parent, syntax)
            result = parent if isinstance(parent, ir.Subscript) else node
        if use is not _Use.READ:
            self._views[result] = origin
        if use in (_Use.READ, _Use.VIEW):
            return None
        site = Site(frame, None, node)
        return Change(site, origin, self._top(site), self._at_import(site), use is _Use.UNKNOWN)

    def _at_import(self, site: Site) -> bool:
        """Whether a module's top level leads to it. The script's own guards are told by `top`."""
        outermost = site.stack()[0]
        is_script = self._timeline.function is None and not outermost.unit.source.is_notebook
        return outermost.frame.function is None and (
            is_script or outermost.unit is not self._timeline.entry
        )

    def _top(self, site: Site) -> ir.Stmt | None:
        outermost = site.stack()[0]
        if outermost.frame.function is not None or outermost.unit is not self._timeline.entry:
            return None
        if outermost.statement is not None:
            return top_level_of(outermost.statement)
        return top_level_at(outermost.unit, outermost.node.start)


class _Syntax:
    def __init__(self, root: ir.Code | ir.Block) -> None:
        body = root.body if isinstance(root, ir.Code) else root
        nodes = list(ir.walk(body, into_functions=False))
        self.parents: dict[ir.Node | ir.Block, ir.Node] = {
            child: node
            for node in nodes
            if not isinstance(node, ir.Code)
            for child in ir.children(node)
        }
        stores = (each for each in nodes if isinstance(each, ir.Assign | ir.AugAssign | ir.Delete))
        self.targets: set[ir.Node] = {target for each in stores for target in targets_in(each)}


def _as_argument(value: Obj, argument: ir.Argument, function: str, is_dropped: bool) -> _Use:
    behaviour = behaviour_of(function)
    if _is_spent(value) or argument.keyword == "out" or function.startswith(_CHANGE_THEIR_ARGUMENT):
        return _Use.CHANGE
    if behaviour.keeps_arguments or argument.stars:
        return _Use.READ
    if is_dropped:
        return _Use.CHANGE
    return _Use.UNKNOWN if behaviour.effect is Effect.UNKNOWN else _Use.VIEW


def _as_receiver(value: Obj, method: str, is_dropped: bool) -> _Use:
    is_followed = has_method(value, method)
    is_logger = method in LOGGING_METHODS or value.maker.startswith("logging.")
    if is_followed or is_logger or method in _COPY:
        return _Use.READ
    if _is_spent(value) or is_dropped or method in _CHANGE_AND_RETURN or method.endswith("_"):
        return _Use.CHANGE
    return _Use.UNKNOWN if value.kind is Kind.UNKNOWN else _Use.VIEW


def _as_operand(value: Obj, node: ir.Expr, parent: ir.Node | None, syntax: _Syntax) -> _Use:
    if isinstance(parent, ir.Attribute | ir.Subscript) and parent.value is node:
        grows = value.kind is Kind.DICT and value.site.library_name == "collections.defaultdict"
        is_changed = parent in syntax.targets or (grows and isinstance(parent, ir.Subscript))
        return _Use.CHANGE if is_changed else _Use.VIEW
    match parent:
        case ir.Assign(targets=[ir.Attribute(name="__dict__")]):
            return _Use.CHANGE  # Whatever is set on that object goes into it.
    if isinstance(parent, ir.For | ir.Clause | ir.Starred):
        return _Use.CHANGE if _is_spent(value) else _Use.VIEW
    return _Use.CHANGE if isinstance(parent, ir.AugAssign) and parent.target is node else _Use.READ


def _is_spent(value: Obj) -> bool:
    """Whether any use of it moves it on."""
    is_counter = value.maker.startswith("itertools.")
    return value.kind in _ADVANCED_BY_USE or value.is_used_up or is_counter
