"""Viewing, writing and sharing storages. The other models of torch are built on these."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...interpreter.dataflow import access, compute, device_of, is_watched, note_change, sharing
from ...interpreter.heap import leaves, parts
from ...interpreter.machine import Machine
from ...timeline.events import (
    Event,
    HandOver,
    Parallel,
    Send,
    Share,
    Unshare,
    Write,
)
from ...timeline.facts import ProcessState, State, Tag
from ...timeline.values import VAGUE, Kind, Mark, Obj, Value, alternatives, known, marks
from ..tables.names import may_make_layer
from ..tables.torch_api import ANY_SIZE, PARALLEL_ABOVE, STORAGE_COPY_ABOVE


def single_threaded(m: Machine) -> bool:
    """Whether torch may have been limited to one thread. An unknown limit counts."""
    return any(known(limit) in (1, None) for limit in alternatives(m.setting(ProcessState.THREADS)))


def parallel(m: Machine, what: str, operands: Iterable[Obj], above: int = PARALLEL_ABOVE) -> None:
    """Record the use of the thread pool, if an operand has more elements than `above`."""
    large = [e for e in operands if e.tag is not Tag.ARRAY and _size_here(m, e) > above]
    on_cpu = any(not isinstance(m.state(each, State.DEVICE), Mark) for each in large)
    if on_cpu and not single_threaded(m):
        size = max(each.size or 0 for each in large)
        m.emit(Parallel(what if above == ANY_SIZE else f"{what} of {size:,} elements"))


def _size_here(m: Machine, tensor: Obj) -> int:
    """One that stands for all parameters has the largest's size, until a test picks among them."""
    stands_for_many = (
        tensor.aliases is not None and m.here.loops and m.here.loops[-1].over_parameters
    )
    if stands_for_many and any(
        predicate.subject.born > m.here.loops[-1].born for predicate in m.here.path
    ):
        return 0
    return tensor.size or 0


def view(m: Machine, base: Obj, *, detached: bool = False) -> Obj:
    result = m.new(Kind.TENSOR)
    result.aliases, result.view_of = parts(m, base), base
    result.origin, result.size, result.part = base.origin, base.size, base.part
    result.gradient_of, result.spread = base.gradient_of, base.spread
    if not detached:
        result.graph, result.trainable = base.graph, base.trainable
    if State.DEVICE in base.state:
        result.state[State.DEVICE] = base.state[State.DEVICE]
    return result


def parameter_view(m: Machine, storages: frozenset[Obj], *, trainable: bool = True) -> Obj:
    """One tensor that stands for any of the parameters in these storages."""
    result = m.new(Kind.TENSOR)
    result.aliases, result.registered = storages, True
    result.trainable = trainable and not all(State.FROZEN in each.state for each in storages)
    result.size = max((each.size or 0 for each in storages), default=0) or None
    devices = (each.state[State.DEVICE] for each in storages if State.DEVICE in each.state)
    if (device := next(devices, None)) is not None:
        result.state[State.DEVICE] = device
    return result


def write(m: Machine, target: Obj, sources: Sequence[Value], *, serial: bool = False) -> None:
    """An in-place change of a tensor or of a whole model. Random fills are `serial`."""
    computed = compute(m, sources, Kind.DATA)
    device_of(m, [target])
    if not serial:
        parallel(m, "an in-place operation", [target])
    if target.gradient_of:
        access(m, HandOver(target.gradient_of, computed.origin))
        return
    storages = frozenset(filter(is_watched, parts(m, target)))
    if not storages:
        m.store.update(
            target, origin=target.origin | computed.origin, graph=target.graph | computed.graph
        )
        for each in (target, *(target.aliases or ())):
            m.store.update(each, spread=max(each.spread, computed.spread))
        # A later statement of the loop may send it, which shares it for the next pass.
        older = frozenset(
            s for s in parts(m, target) if m.here.loops and s.born < m.here.loops[-1].born
        )
        if older and m.here.stepping is None:
            access(m, Write(older))
        else:
            note_change(m, parts(m, target))
    elif m.here.stepping is not None and any(each.root.kind is Kind.MODEL for each in storages):
        m.here.stepping()
    elif m.here.stepping is None:
        access(m, Write(storages, computed.origin | target.origin, target.part))


def share(m: Machine, storages: frozenset[Obj]) -> None:
    fresh = [each for each in storages if not isinstance(_shared_by(m, each), Share)]
    parallel(m, "a move to shared memory", fresh, STORAGE_COPY_ABOVE)
    mark = Mark(m.emit(Share(storages)))
    for each in fresh:
        m.set_state(each, State.SHARED, mark)


def share_by_pickling(m: Machine, sent: Iterable[Obj], send: Send) -> None:
    for each in sent if send.pickler.shares_tensors else ():
        if each.kind in (Kind.MODEL, Kind.TENSOR) and _shared_by(m, each) is None:
            m.set_state(each, State.SHARED, Mark(send))


def _shared_by(m: Machine, storage: Obj) -> Event | None:
    return next(marks(storage.state.get(State.SHARED), m.here.path), None)


def replace_storage(
    m: Machine, storages: Iterable[Obj], what: str, *, sets_values: bool = True
) -> None:
    lost = sharing(m, storages)
    if lost:
        m.emit(Unshare(lost, what, sets_values))
    for each in lost:
        m.set_state(each, State.SHARED, None)


def adopt(m: Machine, model: Obj, value: Value) -> None:
    """Note that the models and tensors in the value have become parts of a model."""
    for member in leaves(m, [value], 2):
        part_like = member.kind in (Kind.MODEL, Kind.TENSOR) or (
            member.kind in VAGUE and member.born > model.born and may_make_layer(member.maker)
        )
        if part_like and member.owner is None and member is not model.root and not member.aliases:
            m.store.update(member, owner=model)
