"""The values of the abstract run."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, TypeGuard

from ..diagnostics.finding import Excerpt
from ..syntax import nodes as ir
from .caches import cached_for_run
from .facts import GlobalGenerator, Refusal, Spread, State, Tag, Trait
from .path_conditions import ALWAYS, Condition, Predicate, Subject, compared, compatible

if TYPE_CHECKING:
    from ..index.modules import Unit
    from .events import Batch, Event, Process, Read
    from .frames import Loop, Site

MAX_OPTIONS = 10
_MAX_PREDICATES = 6
_WRAPPERS = {Trait.CACHED, Trait.NO_GRAD, Trait.COMPILED}
_ASYNC = re.compile(r"async\s+def\s+$")


class Value:
    """No value is a Struct, whose metaclass would slow the many calls of `isinstance`."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Const(Value):
    value: Any


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Flag(Subject, Value):
    """A value that is `default` unless the user says otherwise, so it makes no branch dead."""

    __slots__ = ("declared", "default", "is_estimate", "lines", "made_from")

    def __init__(
        self,
        default: Any,
        born: int = 0,
        *,
        is_estimate: bool = False,
        lines: tuple[Excerpt, ...] = (),
    ) -> None:
        super().__init__(born)
        self.default = default
        self.is_estimate = is_estimate
        """Whether `default` is only a typical value of what the machine decides."""
        self.lines = lines
        """The lines of configuration files that give it."""
        self.made_from: frozenset[Flag] = NOTHING
        self.declared: Site | None = None
        """The option of the command line that it is the default of."""

    @property
    def settings(self) -> frozenset[Flag]:
        """Those of the user's that it follows from."""
        return self.made_from or frozenset({self})

    def names_cuda(self) -> Predicate:
        """For a device."""
        return compared(self, "startswith", "cuda")

    def may_be_default(self, path: Condition) -> bool:
        return compatible(frozenset({compared(self, "==", self.default)}), path)


_SETTLED = (Const, Flag)


def configured_at(values: Iterable[Value | None]) -> tuple[Excerpt, ...]:
    """The lines of configuration files that give these values."""
    flags = (each for value in values for each in alternatives(value) if isinstance(each, Flag))
    return tuple(dict.fromkeys(line for each in flags for line in each.lines))


def changed_settings(path: Condition) -> set[Flag]:
    """Those whose defaults, or configured values, keep a run off the path."""
    flags = {each.subject for each in path if isinstance(each.subject, Flag)}
    return {each for each in flags if not each.may_be_default(path)}


def computed(result: Any, operands: Sequence[Value], born: int) -> Const | Flag:
    """What comes of constants is a constant, and what comes of any flag is a flag."""
    flags = [each for each in operands if isinstance(each, Flag)]
    if not flags:
        return Const(result)
    lines = configured_at(flags)
    made = Flag(result, born, is_estimate=any(each.is_estimate for each in flags), lines=lines)
    made.made_from = NOTHING.union(*(each.settings for each in flags))
    return made


@dataclass(frozen=True, slots=True)
class External(Value):
    """Something outside the project, by dotted name."""

    name: str
    context: Value | None = None
    """The start method, for a multiprocessing context and its members."""
    is_optional: bool = field(default=False, compare=False)
    """Whether the program goes on without it, if its import fails."""
    refusal: Refusal | None = field(default=None, compare=False)
    """Set for a module, a stream and the like."""


@dataclass(frozen=True, slots=True, eq=False)
class Refused(Value):
    """Something that pickle refuses, with where it is made or kept."""

    refusal: Refusal
    site: Site
    path: Condition


@dataclass(frozen=True, slots=True)
class Mark(Value):
    """Remembers, in an object's state, the event that put it in that state."""

    event: Event


Option = tuple[Condition, Value]


@dataclass(frozen=True, slots=True, eq=False)
class Choice(Value):
    """One of several values. Where the conditions leave a gap, the place is unset."""

    options: tuple[Option, ...]
    subject: Subject


class Kind(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and kinds are looked up often.

    UNKNOWN = auto()
    DATA = auto()
    """Of unknown value, but made by a library that is known to be harmless."""
    INSTANCE = auto()
    MODULE = auto()
    SCOPE = auto()
    CLASS = auto()
    LIST = auto()
    TUPLE = auto()
    DICT = auto()
    ITERATOR = auto()
    PARTIAL = auto()
    WRAPS = auto()
    SUPER = auto()
    TENSOR = auto()
    MODEL = auto()
    OPTIMIZER = auto()
    GRAD_MODE = auto()
    PROCESS = auto()
    THREAD = auto()
    POOL = auto()
    THREAD_POOL = auto()
    TASK = auto()
    LOADER = auto()
    DATASET = auto()
    TRANSFORM = auto()
    TRAINER = auto()
    JOBLIB_CONFIG = auto()
    REMOTE = auto()
    """One of Ray's functions, classes, actors or actors' methods."""
    REPLICA = auto()
    """A DDP or FSDP wrapper. The model is its attribute `module`."""
    NO_SYNC = auto()
    SAMPLER = auto()
    """A DistributedSampler."""
    ACCELERATOR = auto()
    MAIN_FIRST = auto()
    """What accelerate's `main_process_first()` returns."""
    FIRST_RANK_ONLY = auto()
    """A function that a decorator keeps the other ranks from running."""
    METRIC = auto()
    LOCK = auto()
    THREAD_LOCK = auto()
    RUNTIME_LOCK = auto()
    QUEUE = auto()
    THREAD_QUEUE = auto()
    PIPE = auto()
    SIGNAL = auto()
    SHARED_VALUE = auto()
    MANAGER = auto()
    PROXY = auto()
    FILE = auto()
    GENERATOR = auto()
    """Of random numbers."""
    PARSER = auto()
    OPTION = auto()
    DATACLASS_PARSER = auto()
    COMMAND = auto()
    COMMAND_DECORATOR = auto()
    HYDRA_MAIN = auto()
    HYDRA_STORE = auto()


VAGUE = (Kind.UNKNOWN, Kind.DATA)
_BLENDED = (*VAGUE, Kind.TENSOR)
SEQUENCES = (Kind.LIST, Kind.TUPLE)
CONTAINERS = (Kind.LIST, Kind.TUPLE, Kind.DICT)
LOCKS = (Kind.LOCK, Kind.THREAD_LOCK, Kind.RUNTIME_LOCK)
PRIMITIVES = (Kind.LOCK, Kind.QUEUE, Kind.SIGNAL, Kind.SHARED_VALUE)


Table = dict[Hashable, Value]
ANY_KEY = object()
"""In `Obj.items`, the entry for every key that is not known."""

NOTHING: frozenset[Any] = frozenset()


class Obj(Subject, Value):
    """Anything with an identity. Once others can see it, it changes only through the Store."""

    process: Process
    site: Site
    loops: tuple[Loop, ...]
    at_import: bool
    """Whether importing the program makes this object again."""
    path: Condition = ALWAYS
    """What held when it was made, unless an import made it."""

    cls: Class | None = None
    maker = ""
    """The library function or class that made it."""
    tag: Tag | None = None
    held: Sequence[Value] = ()
    """What it was built from and may have kept."""
    member_of: tuple[Value, str] | None = None
    namespace_of: Obj | None = None
    """Set for the dictionary that `vars()` or `globals()` gives."""
    exact = True
    """Whether `items` is all that a container holds."""
    repeats: Mapping[Hashable, tuple[Loop, ...]] | None = None
    """For each entry of `items` that stands for many, the loops that added them."""
    length: int | None = None
    index_of: Loop | None = None
    """The loop for which it is different in each pass."""
    least: int | None = None
    """Where it starts, if it counts up from a constant."""
    counts_ranks = False
    """Whether it stands for the numbers of `range(world_size)`."""

    origin: frozenset[Read | Loop] = NOTHING
    """The reads of parameters and the loop variables that it was computed from."""
    graph: frozenset[Read] = NOTHING
    """The reads that `backward()` on it would go back through."""
    aliases: frozenset[Obj] | None = None
    """The storages that it is a view of. None if it is a storage itself."""
    view_of: Obj | None = None
    """The value whose contents it shares, or would share if they were tensors."""
    part: Hashable = None
    """Which slice of them: an index, or the loop that chose it."""
    gradient_of: frozenset[Obj] = NOTHING
    owner: Obj | None = None
    """The model that it is an attribute of."""
    size: int | None = None
    """The number of elements of its largest tensor."""
    drawn_from: GlobalGenerator | None = None
    batch: Batch | None = None
    shrinks_in: tuple[Loop, ...] = ()
    """The loops in which a container is emptied or replaced."""
    never_none = False
    is_none_by_default = False
    """Whether it is a setting that is None unless the user gives it."""
    is_carried = False
    """Whether it stands for a constant that an earlier pass of a loop may have replaced."""
    in_hash_order = False
    """Whether the order of its entries follows the hashes of strings."""
    text: tuple[Value, ...] | None = None
    """For a string or a path that is not constant, the values that it is put together from."""
    trainable = False
    registered = False
    """Whether its model's `share_memory()` and `state_dict()` cover it."""

    def __init__(self, kind: Kind, born: int) -> None:
        self.born, self.compared, self.excludes = born, False, None
        self.by_rank, self.spread, self.choices = None, Spread.UNKNOWN, ()
        self.kind = kind
        self.attrs: Table = {}
        self.items: Table = {}
        self.state: Table = {}

    @property
    def is_used_up(self) -> bool:
        """Whether going through it once leaves it empty."""
        return self.tag in (Tag.GENERATOR, Tag.LAZY)

    @property
    def is_dict_view(self) -> bool:
        """What `keys()` and the like give counts as a list, but one that pickle refuses."""
        return self.kind is Kind.LIST and State.REFUSED in self.state

    @property
    def connects_processes(self) -> bool:
        """Whether one that is made anew would connect to nothing. A file lock has its path."""
        return self.kind in (*PRIMITIVES, Kind.PIPE, Kind.PROXY) and self.tag is not Tag.FILE_LOCK

    @property
    def root(self) -> Obj:
        """The outermost model that it is part of."""
        found = self
        while found.owner is not None:
            found = found.owner
        return found

    @property
    def whole(self) -> Obj:
        """The outermost object that it is an unknown member of."""
        found = self
        while found.member_of is not None and isinstance(found.member_of[0], Obj):
            found = found.member_of[0]
        return found


class Scope(Obj):
    """The variables of a module, a class body or one call."""

    unit: Unit
    parent: Scope | None = None
    names: ir.Names
    star_imports: tuple[str, ...] = ()
    folder: str | None = None
    """Set for a package."""

    @property
    def module(self) -> Scope:
        """The outermost scope around it."""
        return self if self.parent is None else self.parent.module

    def home_of(self, name: str) -> Scope:
        """The innermost scope that has the name, or else the module."""
        return self if name in self.attrs or self.parent is None else self.parent.home_of(name)


class Class(Obj):
    name = ""
    node: ir.ClassDef | None = None
    mro: list[Class]
    library_base: External | None = None
    base_site: Site | None = None
    """Where a class statement names the library base."""
    instance_kind = Kind.INSTANCE
    fields: list[str] | None = None
    """Set for a dataclass or named tuple."""
    is_local = False

    @property
    def has_single_bases(self) -> bool:
        """Whether it and its ancestors name one base each, so that no mixin adds to them."""
        return all(each.node and len(each.node.bases) == 1 for each in self.mro)

    def find(self, name: str, after: Class | None = None) -> Value | None:
        mro = self.mro[self.mro.index(after) + 1 :] if after and after in self.mro else self.mro
        for cls in mro:
            if name in cls.attrs:
                return cls.attrs[name]
        return None


@dataclass(slots=True, eq=False)
class Function(Value):
    code: ir.Code
    scope: Scope
    defaults: Mapping[str, Value]
    site: Site
    is_local: bool
    """Whether pickle cannot find it by name."""
    at_import: bool
    path: Condition = ALWAYS
    owner: Class | None = None
    traits: frozenset[Trait] = NOTHING
    members: Obj | None = None
    """Holds the attributes that the program sets on it."""

    @property
    def process(self) -> Process:
        return self.scope.process

    @property
    def is_async(self) -> bool:
        start = self.code.start
        return bool(_ASYNC.search(self.site.unit.source.code, max(start - 40, 0), start))

    @property
    def is_wrapped_by_call(self) -> bool:
        """As by `fast = lru_cache(slow)`. It then stands for a wrapper, which its name is not."""
        definition = self.site.statement
        is_decorated = isinstance(definition, ir.FunctionDef) and definition.decorators
        return bool(self.traits & _WRAPPERS) and not is_decorated

    @property
    def travels_by_value(self) -> bool:
        """Whether the runtime sends its code and the globals that it uses, rather than its name."""
        return self.is_local or not self.at_import


@dataclass(frozen=True, slots=True)
class Bound(Value):
    function: Function
    receiver: Value


@dataclass(frozen=True, slots=True)
class Method(Value):
    """A method that a library object has."""

    receiver: Value
    name: str


def options(value: Value | None) -> Sequence[Option]:
    if value is None:
        return ()
    return value.options if isinstance(value, Choice) else ((ALWAYS, value),)


def alternatives(value: Value | None) -> list[Value]:
    if isinstance(value, Choice):
        return [option for _, option in value.options]
    return [] if value is None else [value]


def objects(value: Value | None, *kinds: Kind) -> list[Obj]:
    """The objects that the value may be, of these kinds if any are given."""
    if isinstance(value, Obj):
        return [value] if not kinds or value.kind in kinds else []
    if not isinstance(value, Choice):
        return []
    return [v for _, v in value.options if isinstance(v, Obj) and (not kinds or v.kind in kinds)]


def has_method(value: Value | None, name: str) -> bool:
    """Whether it is an instance of a class of the project's that defines it."""
    cls = value.cls if isinstance(value, Obj) and value.kind is not Kind.SUPER else None
    return cls is not None and cls.find(name) is not None


def marks(value: Value | None, path: Condition) -> Iterator[Event]:
    for condition, option in options(value):
        if isinstance(option, Mark) and compatible(condition, path):
            yield option.event


def known(value: Value | None) -> Any:
    """A constant's value or a flag's default. None if there is neither."""
    if isinstance(value, Const):
        return value.value
    return value.default if isinstance(value, Flag) else None


def is_section(value: Value | None) -> TypeGuard[Obj]:
    """Whether it is a dictionary that configuration gave."""
    return isinstance(value, Obj) and value.kind is Kind.DICT and value.tag is Tag.CONFIGURATION


def is_plain(value: Value) -> bool:
    """Whether it makes no difference to the analysis which of several such values one has."""
    if not isinstance(value, Obj):
        return isinstance(value, _SETTLED)
    if value.kind is Kind.TENSOR:
        return not (value.aliases or value.owner or value.trainable or value.state)
    if value.kind in CONTAINERS:
        for each in value.items.values():
            if (isinstance(each, Obj) and each.kind in CONTAINERS) or not is_plain(each):
                return False
        return True
    return (
        value.kind in VAGUE
        and value.cls is None
        and not value.held
        and State.DEVICE not in value.state
    )


def join(arms: Iterable[Option], born: int) -> Value | None:
    """The value that is each arm's under that arm's condition."""
    merged: dict[Value, Condition] = {}
    for condition, value in arms:
        for inner, option in value.options if isinstance(value, Choice) else ((ALWAYS, value),):
            if inner and condition and not compatible(inner, condition):
                continue
            both = condition | inner if inner and condition else condition or inner
            if (earlier := merged.setdefault(option, both)) is not both:
                merged[option] = earlier & both
    if not merged:
        return None
    if len(merged) > 2:
        _blend(merged, born)
    if len(merged) == 1 and not next(iter(merged.values())):
        return next(iter(merged))
    kept = [
        (condition if len(condition) <= _MAX_PREDICATES else _shortened(condition), value)
        for value, condition in merged.items()
    ]
    if len(kept) > MAX_OPTIONS:
        # A stand-in for the rest leaves every test of the value open.
        kept.sort(key=lambda option: _dispensability(option[1]))
        dropped = (value for _, value in kept[MAX_OPTIONS - 1 :] if not is_plain(value))
        first = next((each for each in dropped if isinstance(each, Obj)), None)
        stand_in = Flag(None, born) if first is None else _made_like(first, Kind.UNKNOWN, born)
        kept[MAX_OPTIONS - 1 :] = [(ALWAYS, stand_in)]
    return Choice(tuple(kept), Subject(born))


def _dispensability(value: Value) -> int:
    """Without a DDP wrapper among its options, a model would seem to be called directly."""
    return -1 if isinstance(value, Obj) and value.kind is Kind.REPLICA else is_plain(value)


@cached_for_run(maxsize=256)
def _shortened(condition: Condition) -> Condition:
    """Forgetting facts is safe. The oldest are about flags, which are tested again and again."""
    return frozenset(
        sorted(condition, key=lambda predicate: (predicate.subject.born, repr(predicate[1:])))[
            :_MAX_PREDICATES
        ]
    )


def _blend(merged: dict[Value, Condition], born: int) -> None:
    """Replace the featureless options of each kind by one, so that choices stay small."""
    alike: dict[Kind, list[Obj]] = {}
    for value in merged:
        if isinstance(value, Obj) and value.kind in _BLENDED and _is_featureless(value):
            alike.setdefault(value.kind, []).append(value)
    for kind, group in alike.items():
        if len(group) > 1:
            first, blend = group[0], _made_like(group[0], kind, born)
            blend.origin = NOTHING.union(*(each.origin for each in group))
            blend.graph = NOTHING.union(*(each.graph for each in group))
            spreads = {each.spread for each in group}
            blend.spread = min(max(spreads), Spread.VARYING) if len(spreads) > 1 else first.spread
            merged[blend] = frozenset.intersection(*(merged.pop(each) for each in group))


def _made_like(other: Obj, kind: Kind, born: int) -> Obj:
    made = Obj(kind, born)
    made.process, made.site, made.loops = other.process, other.site, other.loops
    made.at_import = other.at_import
    return made


def _is_featureless(value: Obj) -> bool:
    stored = (*value.attrs.values(), *value.items.values())
    return (
        is_plain(value)
        and not (value.state or value.size or value.gradient_of or value.by_rank)
        and value.tag is not Tag.TRANSPARENT
        and (value.member_of is None or value.member_of[1] == "__getitem__")
        and all(isinstance(each, Obj) and each.member_of for each in stored)
    )


def narrow(value: Value, path: Condition) -> Value | None:
    """What is left of a value on this path."""
    if not isinstance(value, Choice):
        return value
    left = [option for option in value.options if compatible(option[0], path)]
    if len(left) == 1 and (left[0][0] <= path or len(value.options) > 1):
        return left[0][1]
    if len(left) == len(value.options):
        return value
    return Choice(tuple(left), value.subject) if left else None


def without(value: Value, drop: Callable[[Value], bool]) -> Value:
    if not isinstance(value, Choice):
        return value
    kept = tuple(option for option in value.options if not drop(option[1]))
    if len(kept) in (0, len(value.options)):
        return value
    return kept[0][1] if len(kept) == 1 else Choice(kept, value.subject)


def surely_set(made: Obj) -> Obj:
    """Note of a new value that it is not None."""
    made.never_none = True
    return made


def not_none(value: Value) -> Value:
    """The value where it is used in a way that None would not survive."""
    return without(value, lambda option: option == NONE)


def storages_of(value: Value) -> frozenset[Obj]:
    """The storages of the models, tensors and optimizers that a value may be or list."""
    found: set[Obj] = set()
    seen: set[Obj] = set()
    pending = objects(value)
    while pending:
        each = pending.pop()
        if each in seen:
            continue
        seen.add(each)
        if each.aliases is not None:
            found |= each.aliases
        elif each.kind in (Kind.MODEL, Kind.TENSOR):
            found.add(each)
        if each.kind in (Kind.MODEL, *CONTAINERS) and each.aliases is None:
            pending += [o for v in (*each.attrs.values(), *each.items.values()) for o in objects(v)]
    return frozenset(found)


def reached_from(values: Iterable[Value]) -> set[Obj]:
    """These objects and all that they hold, short of modules and classes."""
    found: set[Obj] = set()
    pending = [each for value in values for each in objects(value)]
    while pending:
        each = pending.pop()
        if each not in found and not isinstance(each, Scope | Class):
            found.add(each)
            parts = (*each.attrs.values(), *each.items.values(), *each.held, *(each.aliases or ()))
            pending += [inner for part in parts for inner in objects(part)]
    return found
