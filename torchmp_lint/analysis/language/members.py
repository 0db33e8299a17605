"""Attributes and subscripts: getting and setting them."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from pathlib import PurePath

from ...knowledge import names
from ..events import Export, FileRead, Peek, Setting, Signal
from ..inheritance import CONTENTS, assign, changed, observe
from ..library import collections, devices, effects, flags, reflection, tensors
from ..library.registry import ATTRIBUTES, METHODS
from ..machine import Exit, Invocation, Machine
from ..payloads import payload
from ..values import (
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
    is_plain,
    known,
    narrow,
    not_none,
)
from . import imports

_ENVIRON = External("os.environ")
_OF_DICTS = frozenset({*dir(OrderedDict), *dir(defaultdict)})


def load(m: Machine, owner: Obj, name: str) -> Value | None:
    """A variable or an attribute, as it is on this path."""
    value = owner.attrs.get(name)
    if value is None or (value := narrow(value, m.path)) is None:
        return None
    if owner.at_import:
        observe(m, owner, name, value)
    # A loop's body is run once, so a constant that the program changes anywhere is not certain.
    if m.loops and name in m.changing and owner.born < m.loops[-1].born:
        is_local = owner.kind is Kind.SCOPE and owner is m.frame.scope
        if isinstance(value, Const) and not is_local:
            return owner.state.setdefault(("softened", name, value), Flag(value.value, owner.born))
    return value


def attribute(m: Machine, value: Value, name: str) -> Value:
    if isinstance(value, External):
        dotted = names.member(value.name, name)
        if dotted in names.CONSTANTS:
            return Const(names.CONSTANTS[dotted])
        return m.world.state.get(dotted) or External(dotted, value.context)
    if isinstance(value, Choice):
        return m.each(not_none(value), lambda option: attribute(m, option, name))
    if isinstance(value, Const | Flag):
        return _of_constant(m, value, name)
    if isinstance(value, Function):
        return (value.members and load(m, value.members, name)) or m.data()
    if not isinstance(value, Obj):
        return m.unknown()
    if name == "__dict__":
        return reflection.attributes_of(m, Invocation([value]))
    if isinstance(value, Scope):
        return imports.member(m, value, name, load(m, value, name)) or m.unknown()
    if isinstance(value, Class):
        return _of_class(m, value, name)
    if value.kind is Kind.SUPER:
        return _of_super(m, value, name)
    return _of_object(m, value, name)


def _of_constant(m: Machine, value: Const | Flag, name: str) -> Value:
    plain = known(value)
    if isinstance(plain, PurePath) and name in ("parent", "parents"):
        return Const(plain.parent if name == "parent" else tuple(plain.parents))
    if isinstance(plain, str) and name == "type":
        return Const(plain.partition(":")[0]) if isinstance(value, Const) else value
    return Method(value, name)


def _bind(m: Machine, found: Value, receiver: Obj) -> Value:
    if isinstance(found, Choice):
        return m.each(found, lambda option: _bind(m, option, receiver))
    if not isinstance(found, Function) or "staticmethod" in found.decorators:
        return found
    if "classmethod" in found.decorators:
        return Bound(found, receiver if isinstance(receiver, Class) else receiver.cls or receiver)
    if isinstance(receiver, Class):
        return found
    bound = Bound(found, receiver)
    return m.call(bound) if "property" in found.decorators else bound


def _in_class(m: Machine, cls: Class, name: str) -> Value | None:
    holder = next((each for each in cls.mro if name in each.attrs), None)
    return None if holder is None else load(m, holder, name)


def _of_class(m: Machine, cls: Class, name: str) -> Value:
    if (found := _in_class(m, cls, name)) is not None:
        return _bind(m, found, cls)
    if name == "apply" and cls.library_base == External("torch.autograd.Function"):
        return External("torch.apply")
    return m.data() if name.startswith("__") else _guess(m, cls, name)


def _of_super(m: Machine, proxy: Obj, name: str) -> Value:
    receiver = proxy.held[0]
    if not isinstance(receiver, Obj):
        return m.unknown()
    cls = receiver if isinstance(receiver, Class) else receiver.cls
    if cls is not None and (found := cls.find(name, after=proxy.cls)) is not None:
        return _bind(m, found, receiver)
    return Method(receiver, name)


def _of_object(m: Machine, owner: Obj, name: str) -> Value:
    found = load(m, owner, name)
    overrides = (owner.cls and owner.cls.find(name)) or (owner.kind, name) in METHODS
    if overrides and isinstance(found, Choice) and len(found.options) == 1:
        # It is set on one path only, and on the other the class has it.
        return collections.or_else(m, found, _of_type(m, owner, name))
    return found or _of_type(m, owner, name)


def _of_type(m: Machine, owner: Obj, name: str) -> Value:
    if owner.cls is not None:
        if (found := _in_class(m, owner.cls, name)) is not None:
            return _bind(m, found, owner)
        if name == "__class__":
            return owner.cls
    if (owner.kind, name) in METHODS:
        return Method(owner, name)
    if (handler := ATTRIBUTES.get(owner.kind)) and (found := handler(m, owner, name)) is not None:
        return found
    if owner.cls is not None and (fallback := owner.cls.find("__getattr__")) is not None:
        return m.call(_bind(m, fallback, owner), Const(name))
    if owner.kind in (*VAGUE, Kind.INSTANCE) or (
        owner.cls is not None and owner.kind is Kind.MODEL
    ):
        return _guess(m, owner, name)
    # A test may have gone stale. Elsewhere it is likelier that a wrapper has been overlooked.
    is_missing = owner.kind is Kind.DICT and name[0] != "_" and name not in _OF_DICTS
    if is_missing and "test" in m.entry.path.name:
        m.exit = m.exit or Exit.RAISE
    return Method(owner, name)


def _guess(m: Machine, owner: Obj, key: Hashable) -> Value:
    """A member that was never seen set. It stays the same one, so that tests of it agree."""
    if key == "is_cuda":
        return devices.is_on_cuda(m, owner)
    member = m.new(Kind.DATA if owner.kind is Kind.DATA else Kind.UNKNOWN)
    member.born, member.process, member.loops = owner.born, owner.process, owner.loops
    member.origin, member.graph, member.at_import = owner.origin, owner.graph, owner.at_import
    member.member_of = (owner, key if isinstance(key, str) else "__getitem__")
    if key == "data" and "device" in owner.state:
        member.state["device"] = owner.state["device"]
    if isinstance(key, str):
        owner.attrs.setdefault(key, member)
    else:
        owner.items.setdefault(key, member)
    return member


def set_attribute(m: Machine, target: Value, name: str, value: Value) -> None:
    if isinstance(target, Choice):
        m.each(target, lambda option: set_attribute(m, option, name, value))
    elif isinstance(target, External):
        m.emit(Setting(names.member(target.name, name)))
    elif isinstance(target, Function):
        if target.members is None:
            target.members = m.data()
            target.members.born, target.members.at_import = 0, False
        assign(m, target.members, target.members.attrs, name, value)
    elif not isinstance(target, Obj):
        return
    elif target.kind is Kind.TENSOR or (name in ("_grad", "grad") and target.kind in VAGUE):
        tensors.set_attribute(m, target, name, value)
    elif target.kind is Kind.PROXY:
        m.emit(Export(payload(m, [value])))
    elif target.kind is Kind.SHARED_VALUE:
        m.emit(Peek(target))
        m.emit(Signal(target))
    else:
        setter = target.cls.find(f"{name}.setter") if target.cls else None
        if setter is not None:
            m.call(setter, target, value)
            return
        assign(m, target, target.attrs, name, value)
        if target.kind is Kind.MODEL:
            effects.adopt(m, target, value)


def item(m: Machine, value: Value, index: Value) -> Value:
    if isinstance(value, Choice):
        return m.each(not_none(value), lambda option: item(m, option, index))
    if value == _ENVIRON:
        return flags.get_variable(m, index, None)
    if value == External("sys.version_info") and index == Const(0):
        return attribute(m, value, "major")
    if value == External("sys.path") and index == Const(0):
        return Const(str(m.entry.path.parent))
    if isinstance(value, External):
        return m.data() if value.name == "sys.argv" else value
    if (
        isinstance(value, Const)
        and isinstance(value.value, tuple)
        and known(index) in range(len(value.value))
    ):
        return Const(value.value[known(index)])
    if not isinstance(value, Obj):
        return m.data()
    if isinstance(value, Class):
        return value
    if value.cls is not None and value.cls.find("__getitem__") is not None:
        return m.call_method(value, "__getitem__", index)
    return _item_of_object(m, value, index)


def _item_of_object(m: Machine, owner: Obj, index: Value) -> Value:
    if owner.kind is Kind.TENSOR:
        return tensors.index(m, owner, index)
    if owner.kind in CONTAINERS or (owner.kind is Kind.MODEL and owner.items):
        if isinstance(index, Obj) and index.name == "slice":
            return owner if owner.kind is Kind.MODEL else collections.slice_of(m, owner, index)
        if isinstance(index, Choice):
            return m.each(index, lambda option: _item_of_object(m, owner, option))
        return collections.lookup(m, owner, index) or m.unknown()
    if owner.kind is Kind.MODEL:
        return attribute(m, owner, "[]")
    if owner.kind is Kind.FILE:
        m.emit(FileRead(owner))
        # A dataset in an HDF5 file reads through the file's handle.
        return owner if owner.name == "h5py.File" and isinstance(known(index), str) else m.data()
    if owner.kind is Kind.SHARED_VALUE:
        m.emit(Peek(owner))
    if owner.kind is Kind.DATASET:
        return m.call_method(owner, "__getitem__", index)
    if owner.kind not in VAGUE:
        return m.data()
    key = ("item", index.value) if isinstance(index, Const) else ANY_KEY
    if key is ANY_KEY and owner.kind is Kind.UNKNOWN:
        return collections.lookup(m, m.as_list(owner), index) or m.unknown()
    found = owner.items.get(key)
    result = (narrow(found, m.path) if found else None) or _guess(m, owner, key)
    # A checkpoint holds epochs and settings too.
    is_tensor = "device" in owner.state and owner.name != "torch.load"
    if is_tensor and isinstance(result, Obj) and result.member_of:
        result.state["device"] = owner.state["device"]
    return result


def set_item(m: Machine, target: Value, index: Value, value: Value) -> None:
    if isinstance(target, Choice):
        m.each(target, lambda option: set_item(m, option, index, value))
    elif target == _ENVIRON:
        flags.set_variable(m, known(index), value)
    elif not isinstance(target, Obj):
        return
    elif target.cls is not None and target.cls.find("__setitem__") is not None:
        m.call_method(target, "__setitem__", index, value)
    elif target.kind is Kind.TENSOR:
        effects.write(m, tensors.index(m, target, index), [value])
    elif target.kind in (*CONTAINERS, Kind.MODEL):
        collections.store(m, target, index, value)
        if target.kind is Kind.MODEL:
            effects.adopt(m, target, value)
    elif target.kind is Kind.PROXY:
        m.emit(Export(payload(m, [value])))
    elif target.kind is Kind.SHARED_VALUE:
        m.emit(Peek(target))
    elif target.kind in VAGUE and isinstance(index, Const):
        assign(m, target, target.items, ("item", index.value), value)
    elif target.kind in VAGUE:
        changed(m, target, CONTENTS)
        if not all(map(is_plain, alternatives(value))):
            m.emit(Export(payload(m, [value])))
