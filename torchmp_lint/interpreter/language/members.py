"""Attributes and subscripts: getting and setting them."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from pathlib import PurePath

from ...syntax import nodes as ir
from ...timeline.events import Export
from ...timeline.facts import Item, State, Tag, Trait, Whole, Widened
from ...timeline.values import (
    ANY_KEY,
    CONTAINERS,
    VAGUE,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Method,
    Obj,
    Scope,
    Value,
    alternatives,
    computed,
    has_method,
    is_plain,
    join,
    known,
    narrow,
    not_none,
    objects,
    options,
    without,
)
from .. import containers, ranking, spreads
from ..branching import on_each
from ..heap import element
from ..inheritance import assign, changed, observe
from ..invocation import Invocation
from ..machine import Machine
from ..payloads import payload
from ..symbols import as_before, folder_above
from . import imports

_OF_DICTS = frozenset({*dir(OrderedDict), *dir(defaultdict)})
_OF_NAMED_TUPLES = ("count", "index", "_asdict", "_replace")
_OF_FILES = ("name", "filename", "files", "mode", "shape", "dtype", "size")
_OF_PATHS = ("name", "stem", "suffix")
_TEXT_KEYS = ("name", "path", "file", "text", "caption", "prompt")
_AS_BUILTINS = {"__setattr__": "builtins.setattr", "__getattribute__": "builtins.getattr"}
_APPLY = "torch.autograd.Function.apply"


def load(m: Machine, owner: Obj, name: str) -> Value | None:
    """A variable or an attribute, as it is on this path."""
    value = owner.attrs.get(name)
    if isinstance(value, Choice):
        value = narrow(value, m.here.path)
    if value is None:
        return None
    if owner.at_import and m.here.process is not m.main:
        observe(m, owner, name, value)
    if isinstance(value, Choice):
        ranking.note_load(m, owner, name, owner.attrs[name])
    # A loop's body is run once, so a constant that the program changes anywhere is not certain.
    if m.here.loops and name in m.imports.changing and owner.born < m.here.loops[-1].born:
        is_local = owner.kind is Kind.SCOPE and owner is m.here.frame.scope
        if isinstance(value, Const) and not is_local:
            return m.store.remember(
                owner, owner.state, Widened(name, value), Flag(value.value, owner.born)
            )
    return value


def attribute(m: Machine, value: Value, name: str) -> Value:
    if isinstance(value, External):
        return m.library.attribute(m, value, name) or m.unknown()
    if isinstance(value, Choice):
        return on_each(m, not_none(value), lambda option: attribute(m, option, name))
    if isinstance(value, Const | Flag):
        return _of_constant(m, value, name)
    if isinstance(value, Function) and name == "__class__":
        kind = m.data()
        kind.attrs["__name__"] = Const("function")
        return kind
    if isinstance(value, Function):
        return (value.members and load(m, value.members, name)) or m.data()
    if not isinstance(value, Obj):
        return m.unknown()
    if name == "__dict__":
        return m.call(External("builtins.vars"), value)
    if isinstance(value, Scope):
        return imports.member(m, value, name, load(m, value, name)) or m.unknown()
    if isinstance(value, Class):
        return _of_class(m, value, name)
    if value.kind is Kind.SUPER:
        return _of_super(m, value, name)
    return _of_object(m, value, name)


def _of_constant(m: Machine, value: Const | Flag, name: str) -> Value:
    plain = known(value)
    if isinstance(plain, PurePath) and name == "parents":
        return Const(tuple(plain.parents))
    if isinstance(plain, PurePath) and name == "parent":
        return computed(folder_above(plain), [value], m.tick())
    if isinstance(plain, PurePath) and name in _OF_PATHS and plain.suffix:
        return computed(getattr(plain, name), [value], m.tick())
    if name == "value":
        return value  # A member of an enum stands for its value.
    if isinstance(plain, str) and name == "type":
        return Const(plain.partition(":")[0]) if isinstance(value, Const) else _type_of(m, value)
    return Method(value, name)


def _type_of(m: Machine, device: Flag) -> Value:
    """That of `cuda:1` is `cuda`."""
    if not device.default.startswith("cuda"):
        return device
    is_cuda = device.names_cuda()
    arms = [(frozenset({is_cuda}), Const("cuda")), (frozenset({is_cuda.negated()}), device)]
    return join(arms, m.tick()) or device


def _bind(m: Machine, found: Value, receiver: Obj) -> Value:
    if isinstance(found, Choice):
        return on_each(m, found, lambda option: _bind(m, option, receiver))
    if isinstance(found, Obj) and found.kind is Kind.FIRST_RANK_ONLY:
        decorated = m.new(found.kind)
        decorated.held = [_bind(m, found.held[0], receiver)]
        return decorated
    if has_method(found, "__get__") and not isinstance(receiver, Class):
        return m.call_method(found, "__get__", receiver, receiver.cls or m.unknown())
    if not isinstance(found, Function) or Trait.STATIC_METHOD in found.traits:
        return found
    if Trait.CLASS_METHOD in found.traits:
        return Bound(found, receiver if isinstance(receiver, Class) else receiver.cls or receiver)
    if isinstance(receiver, Class):
        return found
    bound = Bound(found, receiver)
    if Trait.PROPERTY not in found.traits:
        return bound
    result = m.call(bound)
    if Trait.KEPT in found.traits:
        m.store.set(receiver, receiver.attrs, found.code.name, result)
    return result


def _in_class(m: Machine, cls: Class, name: str) -> Value | None:
    holder = next((each for each in cls.mro if name in each.attrs), None)
    return None if holder is None else load(m, holder, name)


def _of_class(m: Machine, cls: Class, name: str) -> Value:
    if (found := _in_class(m, cls, name)) is not None:
        return _bind(m, found, cls)
    if name == "apply" and cls.library_base == External("torch.autograd.Function"):
        return _apply_of(m, cls)
    if name == "__name__" and cls.node is not None:
        return Const(cls.name)
    return m.data() if name.startswith("__") else _guess(m, cls, name)


def _apply_of(m: Machine, cls: Class) -> Value:
    """It is one operation on tensors, unless its `forward` communicates."""
    if isinstance(forward := cls.find("forward"), Function):
        unit = forward.site.unit
        collectives = m.library.collective_calls(unit.source.code)
        if collectives and any(
            ir.called_name(e) in collectives for e in ir.walk(forward.code.body)
        ):
            return m.call(External("functools.partial"), External(_APPLY), cls)
    return External("torch.apply")


def _of_super(m: Machine, proxy: Obj, name: str) -> Value:
    receiver = proxy.held[0]
    if not isinstance(receiver, Obj):
        return m.unknown()
    cls = receiver if isinstance(receiver, Class) else receiver.cls
    if cls is not None and (found := cls.find(name, after=proxy.cls)) is not None:
        return found if name == "__new__" else _bind(m, found, receiver)
    return External("builtins.object.__new__") if name == "__new__" else Method(receiver, name)


def _of_object(m: Machine, owner: Obj, name: str) -> Value:
    found = load(m, owner, name)
    overrides = (owner.cls and owner.cls.find(name)) or m.library.has_method(owner.kind, name)
    if overrides and isinstance(found, Choice) and len(found.options) == 1:
        # It is set on one path only, and on the other the class has it.
        return containers.or_else(m, found, _of_type(m, owner, name))
    return found or _of_type(m, owner, name)


def _of_type(m: Machine, owner: Obj, name: str) -> Value:
    if owner.cls is not None:
        if (found := _in_class(m, owner.cls, name)) is not None:
            return _bind(m, found, owner)
        if name == "__class__":
            return owner.cls
    if owner.cls is not None and name in _AS_BUILTINS:
        return m.call(External("functools.partial"), External(_AS_BUILTINS[name]), owner)
    if m.library.has_method(owner.kind, name):
        return Method(owner, name)
    if (found := m.library.attribute(m, owner, name)) is not None:
        return found
    if owner.cls is not None and (fallback := owner.cls.find("__getattr__")) is not None:
        return m.call(_bind(m, fallback, owner), Const(name))
    if owner.kind in (*VAGUE, Kind.INSTANCE) or (
        owner.cls is not None and owner.kind is Kind.MODEL
    ):
        return _guess(m, owner, name)
    if owner.kind is Kind.TUPLE and owner.cls is not None and name not in _OF_NAMED_TUPLES:
        return m.unknown()  # A field whose name was computed.
    if owner.kind is Kind.FILE and name in _OF_FILES:
        return m.data()
    if owner.kind is Kind.DICT and name in owner.items and name not in _OF_DICTS:
        # On a plain dict this would raise, so a wrapper such as EasyDict has been overlooked.
        return item(m, owner, Const(name))
    return Method(owner, name)


def _guess(m: Machine, owner: Obj, key: Hashable) -> Value:
    """A member that was never seen set. It stays the same one, so that tests of it agree."""
    member = m.new(Kind.DATA if owner.kind is Kind.DATA or _is_size(owner, key) else Kind.UNKNOWN)
    member.born, member.process, member.loops = owner.born, owner.process, owner.loops
    member.origin, member.graph, member.at_import = owner.origin, owner.graph, owner.at_import
    is_contents = key == "data" or not isinstance(key, str)
    member.spread = owner.spread if is_contents else spreads.of_metadata(owner.spread)
    member.member_of = (owner, key if isinstance(key, str) else "__getitem__")
    member.view_of = owner if key == "data" else None
    if key == "data" and State.DEVICE in owner.state:
        member.state[State.DEVICE] = owner.state[State.DEVICE]
    m.store.remember(owner, owner.attrs if isinstance(key, str) else owner.items, key, member)
    return member


def _is_size(owner: Obj, key: Hashable) -> bool:
    """The shape of anything, or the number of actions in one of gym's spaces."""
    is_space = owner.member_of is not None and owner.member_of[1].endswith("_space")
    return key == "shape" or (key == "n" and is_space)


def set_attribute(m: Machine, target: Value, name: str, value: Value) -> None:
    if isinstance(target, Choice):
        on_each(m, target, lambda option: set_attribute(m, option, name, value))
    elif isinstance(target, Function):
        members = target.members or _members_of(m, target)
        assign(m, members, members.attrs, name, value)
    elif isinstance(target, Obj) and target.cls and (setter := _setter(target.cls, name)):
        m.call(setter, target, value)
    elif _special(m, target, "__setattr__", Const(name), value) is None and isinstance(target, Obj):
        assign(m, target, target.attrs, name, value)


def _setter(cls: Class, name: str) -> Value | None:
    getter = cls.find(name)
    given = getter.members if isinstance(getter, Function) else None
    return cls.find(f"{name}.setter") or (given and given.attrs.get("fset"))


def _members_of(m: Machine, function: Function) -> Obj:
    members = m.data()
    members.born, members.at_import = 0, False
    m.store.update(function, members=members)
    return members


def _special(m: Machine, receiver: Value, name: str, *args: Value) -> Value | None:
    if not isinstance(receiver, Obj | External):
        return None
    return m.library.special(m, receiver, name, Invocation(list(args)))


def item(m: Machine, value: Value, index: Value) -> Value:
    if isinstance(value, Choice):
        found = on_each(m, not_none(value), lambda option: item(m, option, index))
        is_key = isinstance(index, Const) and isinstance(index.value, str)
        return as_before(m, found, value.subject, index, options(found)) if is_key else found
    if isinstance(value, Const):
        return _item_of_constant(value.value, index) or m.data()
    if isinstance(value, Class):
        return value
    if has_method(value, "__getitem__"):
        return m.call_method(value, "__getitem__", index)
    if (special := _special(m, value, "__getitem__", index)) is not None:
        return special
    if isinstance(value, Obj) and value.kind in VAGUE:
        return _item_of_vague(m, value, index)
    if isinstance(value, Obj) and value.kind in (*CONTAINERS, Kind.MODEL):
        return _item_of_container(m, value, index)
    return m.data()


def _item_of_constant(whole: object, index: Value) -> Value | None:
    if isinstance(whole, tuple) and known(index) in range(len(whole)):
        return Const(whole[known(index)])
    if isinstance(whole, str) and isinstance(index, Obj) and (cut := containers.as_slice(index)):
        return Const(whole[cut])
    return None


def _item_of_container(m: Machine, owner: Obj, index: Value) -> Value:
    if isinstance(index, Obj) and index.tag is Tag.SLICE:
        return owner if owner.kind is Kind.MODEL else containers.slice_of(m, owner, index)
    if isinstance(index, Choice):
        keys = containers.as_configured(owner, index)
        return on_each(m, keys, lambda option: _item_of_container(m, owner, option))
    found = containers.lookup(m, owner, index) or m.unknown()
    if _names_text(index) and known(index) not in owner.items:
        return without(found, lambda each: isinstance(each, Obj) and State.DEVICE in each.state)
    return found


def _names_text(key: Value) -> bool:
    """A batch that is moved to CUDA keeps its strings as they are."""
    return isinstance(text := known(key), str) and text.removesuffix("s").endswith(_TEXT_KEYS)


def _item_of_vague(m: Machine, owner: Obj, index: Value) -> Value:
    key = Item(index.value) if isinstance(index, Const) else ANY_KEY
    if key is ANY_KEY and owner.kind is Kind.UNKNOWN:
        return containers.lookup(m, m.as_list(owner), index) or m.unknown()
    found = owner.items.get(key)
    result = (narrow(found, m.here.path) if found else None) or _guess(m, owner, key)
    if owner.tag is Tag.CHECKPOINT and found is None and isinstance(result, Obj):
        result.tag, result.maker, result.member_of = owner.tag, owner.maker, None
    is_tensor = State.DEVICE in owner.state and owner.tag is not Tag.CHECKPOINT
    is_tensor &= not _names_text(index)
    if is_tensor and isinstance(result, Obj) and result.member_of:
        m.set_state(result, State.DEVICE, owner.state[State.DEVICE])
    return result


def set_item(m: Machine, target: Value, index: Value, value: Value) -> None:
    if isinstance(target, Choice):
        on_each(m, target, lambda option: set_item(m, option, index, value))
    elif has_method(target, "__setitem__"):
        m.call_method(target, "__setitem__", index, value)
    elif _special(m, target, "__setitem__", index, value) or not isinstance(target, Obj):
        return
    elif target.kind in CONTAINERS:
        is_slice = (
            isinstance(index, Obj) and index.tag is Tag.SLICE and bool(objects(value, Kind.LIST))
        )
        containers.store(m, target, index, element(m, m.as_list(value)) if is_slice else value)
    elif target.kind in VAGUE and isinstance(index, Const):
        assign(m, target, target.items, Item(index.value), value)
    elif target.kind in VAGUE:
        changed(m, target, Whole.CONTENTS, (index, value))
        if not all(map(is_plain, alternatives(value))):
            m.emit(Export(payload(m, [value])))
