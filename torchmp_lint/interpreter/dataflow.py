"""Tracks what each value was computed from, and records the reads of storages on the way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ..timeline.events import Access, Cuda, Event, Process, Read, Write, moves_to_cuda
from ..timeline.facts import State, Whole
from ..timeline.values import CONTAINERS, NOTHING, Kind, Obj, Value, marks, objects
from . import spreads
from .heap import leaves, left_on_cpu
from .inheritance import changed
from .machine import Machine

_A = TypeVar("_A", bound=Access)


@dataclass
class _CudaUses:
    seen: set[tuple[Process, Event]] = field(default_factory=set)


def derived(m: Machine, values: Iterable[Value], kind: Kind = Kind.DATA) -> Obj:
    """A value that comes from these, without reading any tensor's contents."""
    sources = list(values)
    return _derived(m, sources, leaves(m, sources, 2), kind)


def _derived(m: Machine, sources: Sequence[Value], operands: list[Obj], kind: Kind) -> Obj:
    result = m.new(kind)
    spreads.inherit(m, result, sources, operands)
    for each in operands:
        if each.origin:
            result.origin |= each.origin
        if each.graph:
            result.graph |= each.graph
    return result


def compute(
    m: Machine, values: Sequence[Value], kind: Kind = Kind.TENSOR, *, differentiable: bool = True
) -> Obj:
    """The result of an operation on tensors."""
    operands = leaves(m, values, 2)
    result = _derived(m, values, operands, kind)
    if reading := read(m, operands):
        result.origin |= {reading}
        if any(each.trainable and State.FROZEN not in each.root.state for each in operands):
            result.graph |= {reading}
    if not (differentiable and m.here.grad_enabled):
        result.graph = NOTHING
    device = device_of(m, operands, values)
    if device is not None and kind is Kind.TENSOR:
        result.state[State.DEVICE] = device
    return result


def read(m: Machine, operands: Sequence[Obj]) -> Read | None:
    storages = tensor_storages(m, operands)
    if not storages or m.here.stepping is not None:
        return None
    for forward in m.here.forwards:
        if storages <= forward.storages:
            return forward
    inputs = NOTHING.union(*(each.origin for each in operands))
    slices = {each.part for each in operands if each.aliases or is_watched(each)}
    return access(m, Read(storages, inputs, slices.pop() if len(slices) == 1 else None))


def access(m: Machine, event: _A) -> _A:
    event.shared = sharing(m, event.storages)
    if isinstance(event, Write):
        note_change(m, event.storages - event.shared.keys())
    return m.emit(event)


def sharing(m: Machine, storages: Iterable[Obj]) -> dict[Obj, Event]:
    return {
        storage: event
        for storage in storages
        if State.SHARED in storage.state
        for event in marks(storage.state[State.SHARED], m.here.path)
    }


def note_change(m: Machine, storages: Iterable[Obj]) -> None:
    for root in sorted({each.root for each in storages}, key=lambda each: each.born):
        changed(m, root, Whole.VALUES)


def is_watched(storage: Obj) -> bool:
    """Whether it can be a part of a model, or be seen by another process."""
    return bool(
        storage.kind is Kind.MODEL
        or storage.owner
        or storage.trainable
        or State.SHARED in storage.state
    )


def tensor_storages(m: Machine, operands: Iterable[Obj]) -> frozenset[Obj]:
    tensors = (each for each in operands if each.kind is Kind.TENSOR)
    return frozenset(s for each in tensors for s in each.aliases or (each,) if is_watched(s))


def device_of(m: Machine, operands: Iterable[Obj], among: Sequence[Value] = ()) -> Value | None:
    """Where the operands are, if that may be CUDA. Working with them then uses CUDA."""
    for each in operands:
        if State.DEVICE in each.state and (device := m.state(each, State.DEVICE)) is not None:
            if any(each in left_on_cpu(m, value) for value in _opened(among, 2)):
                continue
            for moved in moves_to_cuda(device, m.here.path):
                _use_cuda(m, moved)
            return device
    return None


def _opened(values: Iterable[Value], depth: int) -> Iterator[Value]:
    for value in values:
        yield value
        for container in objects(value, *CONTAINERS) if depth else ():
            yield from _opened(container.items.values(), depth - 1)


def _use_cuda(m: Machine, moved: Event) -> None:
    seen = m.notes(_CudaUses).seen
    if moved.process is not m.here.process and (m.here.process, moved) not in seen:
        seen.add((m.here.process, moved))
        m.emit(Cuda("works on a CUDA tensor", uses=True)).path |= moved.path
