"""A forked worker inherits its arguments. The runtime's gets them by pickle."""

from __future__ import annotations

import re

from ...interpreter.pickle_hooks import pickles_itself
from ...models.configuration.interpolation import asks_hydra
from ...models.plain_data import is_chain
from ...models.tables.call_effects import Product, behaviour_of, behaviour_of_method
from ...syntax import nodes as ir
from ...timeline.events import (
    Choose,
    Close,
    ConfigurationRead,
    GlobalRead,
    Launch,
    LeftBehind,
    Payload,
    Send,
)
from ...timeline.facts import State, Tag, Trait
from ...timeline.timeline import Timeline
from ...timeline.values import (
    CONTAINERS,
    Class,
    External,
    Function,
    Kind,
    Method,
    Obj,
    Refused,
    Scope,
    alternatives,
    objects,
    reached_from,
)
from ..plan import Plan, Withheld, named, where

_DOUBTFUL = (Tag.BATCHES, Tag.LAZY, Tag.ARRAY_OR_ARCHIVE, Tag.CONVERTED)
_REPLACED = {Trait.COMPILED, Trait.OTHER_SIGNATURE}
"""A library has made an object of its own of the function."""
_OF_PROCESS = ("sys.std", "sys.version_info", "os.environ", "torch.ops.")
_UNPICKLED_ENUMS = ("torch.nn.attention.SDPBackend.", "torch.backends.cuda.SDPBackend.")
_COMPARE_BY_VALUE = ("enum.", "builtins.", "pathlib.", "os.path.")
_GENERATES_HASH = re.compile(r"\b(?:frozen|unsafe_hash)\b(?! *= *False)")
_PICKLE_ENTRIES_ALONE = ("collections.Counter", "collections.defaultdict", "numpy.ndarray")
_MADE_BY_A_CALL = ("collections.", "builtins.set", "builtins.frozenset")
_CONTAINER_BASES = ("builtins.dict", "builtins.list", "builtins.set", "collections.")


def check(plan: Plan, load: Payload, *, was_pickled: bool) -> None:
    for each in load.unpicklable:
        if isinstance(each, Refused):
            if not each.refusal.goes_by_value:
                what = f"{each.refusal.what} ({where(each.site)})"
                raise Withheld(f"the worker is handed {what}, which does not pickle")
        elif not isinstance(each, Function | Class):
            raise Withheld(f"the worker is handed {named(each)}, which does not pickle")
    for method in load.misnamed:
        raise Withheld(f"a spawned worker would not find the method at {where(method.site)}")
    for each in load.non_leaves:
        raise Withheld(f"the worker is handed {named(each)}, which has a grad_fn")
    if was_pickled:
        return
    for unknown in load.unknown[:1]:
        plan.doubt(f"{named(unknown)} would have to be pickled, and is not known")
    for each in (each for each in load.definitions if isinstance(each, Function)):
        if (each.traits & _REPLACED or each.is_wrapped_by_call) and each.owner is None:
            plan.doubt(
                f"pickling may refuse what `{each.code.name}` is made into ({where(each.site)})"
            )
    for each in (each for each in load.definitions if isinstance(each, Class) and each.is_local):
        if any(isinstance(e, Function) and Trait.KEPT in e.traits for e in each.attrs.values()):
            plan.doubt(f"before Python 3.12, the `cached_property` of `{each.name}` holds a lock")
    for each in load.objects:
        if not _arrives_as_it_is(each):
            plan.doubt(f"pickling may refuse or change {named(each)}")


def check_choices(plan: Plan, timeline: Timeline, load: Payload) -> None:
    """Only the default of a setting was followed, and what its other values name may not pickle."""
    if not (choices := timeline.all(Choose)):
        return
    frames = (site.frame for each in load.objects for site in each.site.stack())
    used = [*load.definitions, *(each.function for each in frames if each.function)]
    sent = {*used, *load.objects}
    for choice in choices:
        home = choice.code.unit if isinstance(choice.code, Scope) else None
        calls = (each for each in timeline.frames if each.function is choice.code)
        chosen = {choice.code, *(e for f in calls for _, v in f.results for e in alternatives(v))}
        if not chosen.isdisjoint(sent) or any(each.site.unit is home for each in used):
            plan.doubt(f"a setting chooses what would have to be pickled ({where(choice.site)})")


def check_interpolations(plan: Plan, timeline: Timeline, load: Payload) -> None:
    """A section is pickled with its root, to any part of which it may refer."""
    is_hydras = any(each.may_ask_hydra for each in timeline.all(ConfigurationRead))
    for each in (each for each in load.objects if State.RESOLVED not in each.state):
        is_section = each.tag is Tag.CONFIGURATION or State.ROOT_SECTION in each.state
        if asks_hydra(each) or (is_hydras and is_section):
            plan.doubt(
                "the worker's configuration may need `${hydra:...}` or `${now:...}`, which only "
                "the parent can resolve; pass `OmegaConf.to_container(cfg, resolve=True)`"
            )


def check_later_passes(
    plan: Plan, timeline: Timeline, launch: Launch, loads: list[Payload], reads: list[GlobalRead]
) -> None:
    """The loop's body was run once, and only its first launch was seen."""
    sent = {each for load in loads for each in load.objects}
    read = {(each.owner, each.key) for each in reads}
    for each in (each for each in timeline.all(LeftBehind) if each.loops[-1] in launch.loops):
        is_used = not sent.isdisjoint([each.owner, *objects(each.old)])
        if each.left not in sent and (is_used or (each.owner, each.key) in read):
            plan.doubt(f"a later pass of the loop may hand the worker {named(each.left)}")


def check_closed(plan: Plan, launch: Launch, loads: list[Payload]) -> None:
    """A forked worker may hold a closed queue or pipe, as long as it does not use it."""
    sent = [each for load in loads for each in load.objects]
    for close in (each for each in launch.process.all(Close) if each.channel in sent):
        shared = [loop for loop in close.own_loops if loop in launch.own_loops]
        # What another loop has made, such as a process's arguments, is each worker's own.
        older = (
            e
            for e in sent
            if any(e.born < loop.born and {*e.loops} <= {*close.loops} for loop in shared)
        )
        entries = (entry for each in older for entry in each.items.values())
        if close.index < launch.index or close.channel in reached_from(entries):
            plan.doubt(f"a worker would be handed what {where(close.site)} has closed")


def _arrives_as_it_is(value: Obj) -> bool:
    parts = (e for v in (*value.attrs.values(), *value.items.values()) for e in alternatives(v))
    names = [each.name for each in parts if isinstance(each, External)]
    if any(each.startswith(_OF_PROCESS + _UNPICKLED_ENUMS) for each in names):
        return False
    if value.kind not in CONTAINERS and _is_value_of_enum(value):
        return False  # A member is pickled as its value, whose copy may equal nothing.
    if any(isinstance(e, Method) and e.receiver is value for e in value.attrs.values()):
        return False  # As a `defaultdict` whose factory is its own `__len__`.
    if State.REFUSED in value.state or is_chain(value) or value.tag in _DOUBTFUL:
        return False
    if value.cls is not None:
        # A library's class may have a `__getstate__`: Lightning's drops the trainer, and the epoch.
        if value.kind is Kind.MODEL and not value.maker.startswith("torch."):
            return False
        is_tied = "__dict__" in value.attrs
        return not (pickles_itself(value) or is_tied) and _is_rebuilt_quietly(value, value.cls)
    if value.kind is Kind.DATA and value.maker.startswith("pandas.") and _is_no_plain_table(value):
        return False
    if value.kind is Kind.DATA and _is_marked_array(value):
        return False
    if value.kind is Kind.DATA and value.maker:
        return behaviour_of(value.maker).product is not Product.HANDLE
    call = value.site.node
    if isinstance(call, ir.Call) and isinstance(call.func, ir.Attribute):
        is_result = any(e is call and value is result for e, _, result in value.site.frame.calls)
        return not is_result or behaviour_of_method(call.func.name).product is not Product.HANDLE
    return True


def _is_value_of_enum(value: Obj) -> bool:
    frame, statement, _ = value.site
    owner = statement.block.owner if statement else None
    bases = owner.bases if isinstance(owner, ir.ClassDef) else []
    is_enum = any(frame.unit.text(each.value).endswith("Enum") for each in bases)
    return is_enum and not value.site.library_name.startswith(_COMPARE_BY_VALUE)


def _is_no_plain_table(made: Obj) -> bool:
    """It is a reader of chunks, or has been given attributes, which pandas does not pickle."""
    call = made.site.node
    arguments = call.args if isinstance(call, ir.Call) else []
    keywords = {each.keyword or each.stars for each in arguments}
    label = "name" if made.maker == "pandas.Series" else "columns"
    is_marked = _has_own_attributes(made, but=("index", label))
    may_be_reader = not keywords.isdisjoint(("chunksize", "iterator", "**"))
    return is_marked or (may_be_reader and made.maker.startswith("pandas.read_"))


def _is_marked_array(value: Obj) -> bool:
    """An array that is viewed as a subclass pickles without the attributes that it is given."""
    match value.site.node:
        case ir.Call(func=ir.Attribute(name="view")):
            return _has_own_attributes(value, but=("shape", "dtype"))
    return False


def _has_own_attributes(value: Obj, but: tuple[str, ...] = ()) -> bool:
    own = (each for name, each in value.attrs.items() if name not in but)
    return any(not isinstance(each, Obj) or each.member_of is None for each in own)


def _is_rebuilt_quietly(value: Obj, cls: Class) -> bool:
    """Unpickling runs these methods on an object that has no attributes yet."""
    hooks = ["__new__", "__getattribute__", "__setstate__"]
    if cls.find("__slots__"):
        hooks.append("__setattr__")
    if _may_be_hashed_early(value, cls):
        hooks.append("__hash__")
    if ("__setattr__" in hooks or "__hash__" in hooks) and _is_frozen_dataclass(cls):
        return False  # Both are generated for it.
    if value.kind is not Kind.MODEL:
        hooks.append("__getattr__")
    base = cls.library_base.name if cls.library_base else ""
    if base.startswith(_CONTAINER_BASES):
        hooks += ["__setitem__", "append", "extend"]
    if base in _PICKLE_ENTRIES_ALONE and _has_own_attributes(value):
        return False
    if base.startswith(_MADE_BY_A_CALL) or base.endswith(("Error", "Exception")):
        hooks.append("__init__")
    return not any(map(cls.find, hooks))


def _may_be_hashed_early(value: Obj, cls: Class) -> bool:
    """In a cycle, a set or a dict is filled with objects that are not complete yet."""
    reached = reached_from(value.attrs.values())
    # Keys that are objects are not tracked.
    may_be_key = cls.find("__hash__") is not None
    tables = (each for each in reached if each.kind is Kind.DICT and not each.exact)
    return any(each.cls is cls for each in reached) or (may_be_key and any(tables))


def _is_frozen_dataclass(cls: Class) -> bool:
    texts = (e.site.unit.text(d) for e in cls.mro if e.node for d in e.node.decorators)
    return any(map(_GENERATES_HASH.search, texts))


def check_siblings(send: Send) -> None:
    """In a loop, an object that collects the Processes takes the started ones to the next."""
    holders = send.payload.objects if any(loop.count != 1 for loop in send.own_loops) else []
    for holder in holders:
        if any(objects(each, Kind.PROCESS) for each in holder.items.values()) and not send.is_task:
            raise Withheld(
                f"the worker is handed the other processes ({where(holder.site)}), "
                "which do not pickle"
            )
