"""What reading, writing and sharing tensors does. The other models are built on these."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ...knowledge.torch_api import ANY_SIZE, PARALLEL_ABOVE, STORAGE_COPY_ABOVE
from ..events import Access, Cuda, Event, HandOver, Parallel, Process, Read, Share, Unshare, Write
from ..heap import leaves, parts
from ..inheritance import VALUES, changed
from ..machine import Machine
from ..values import NOTHING, VAGUE, Kind, Mark, Obj, Value, alternatives, known, marks

_A = TypeVar("_A", bound=Access)


@dataclass
class _CudaUses:
    seen: set[tuple[Process, Event]] = field(default_factory=set)


def sharing(m: Machine, storages: Iterable[Obj]) -> dict[Obj, Event]:
    return {
        storage: event
        for storage in storages
        if "shared" in storage.state
        for event in marks(storage.state["shared"], m.path)
    }


def access(m: Machine, event: _A) -> _A:
    event.shared = sharing(m, event.storages)
    if isinstance(event, Write):
        note_change(m, event.storages - event.shared.keys())
    return m.emit(event)


def note_change(m: Machine, storages: Iterable[Obj]) -> None:
    for root in sorted({each.root for each in storages}, key=lambda each: each.born):
        changed(m, root, VALUES)


def single_threaded(m: Machine) -> bool:
    """Whether torch may have been limited to one thread. An unknown limit counts."""
    return any(known(limit) in (1, None) for limit in alternatives(m.state(m.world, "threads")))


def parallel(m: Machine, what: str, operands: Iterable[Obj], above: int = PARALLEL_ABOVE) -> None:
    """Record the use of the thread pool, if an operand has more elements than `above`."""
    large = [each for each in operands if _size_here(m, each) > above]
    on_cpu = any(not isinstance(m.state(each, "device"), Mark) for each in large)
    if on_cpu and not single_threaded(m):
        size = max(each.size or 0 for each in large)
        m.emit(Parallel(what if above == ANY_SIZE else f"{what} of {size:,} elements"))


def _size_here(m: Machine, tensor: Obj) -> int:
    """One that stands for all parameters has the largest's size, until a test picks among them."""
    stands_for_many = tensor.aliases is not None and m.loops and m.loops[-1].over_parameters
    if stands_for_many and any(fact.subject.born > m.loops[-1].born for fact in m.path):
        return 0
    return tensor.size or 0


def device_of(m: Machine, operands: Iterable[Obj]) -> Value | None:
    """Where the operands are, if that may be CUDA. Working with them then uses CUDA."""
    for each in operands:
        if "device" in each.state and (device := m.state(each, "device")) is not None:
            for moved in marks(device, m.path):
                _use_cuda(m, moved)
            return device
    return None


def _use_cuda(m: Machine, moved: Event) -> None:
    seen = m.notes(_CudaUses).seen
    if moved.process is not m.process and (m.process, moved) not in seen:
        seen.add((m.process, moved))
        m.emit(Cuda("works on a CUDA tensor", uses=True)).path |= moved.path


def is_watched(storage: Obj) -> bool:
    """Whether it can be a part of a model, or be seen by another process."""
    return bool(
        storage.kind is Kind.MODEL
        or storage.owner
        or storage.trainable
        or "shared" in storage.state
    )


def tensor_storages(m: Machine, operands: Iterable[Obj]) -> frozenset[Obj]:
    tensors = (each for each in operands if each.kind is Kind.TENSOR)
    return frozenset(s for each in tensors for s in each.aliases or (each,) if is_watched(s))


def read(m: Machine, operands: Sequence[Obj]) -> Read | None:
    storages = tensor_storages(m, operands)
    if not storages or m.stepping is not None:
        return None
    for forward in m.forwards:
        if storages <= forward.storages:
            return forward
    inputs = NOTHING.union(*(each.origin for each in operands))
    slices = {each.part for each in operands if each.aliases or is_watched(each)}
    return access(m, Read(storages, inputs, slices.pop() if len(slices) == 1 else None))


def derived(m: Machine, values: Iterable[Value], kind: Kind = Kind.DATA) -> Obj:
    """A value that comes from these, without reading any tensor's contents."""
    result = m.new(kind)
    for each in leaves(m, values, 2):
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
    result = derived(m, operands, kind)
    if reading := read(m, operands):
        result.origin |= {reading}
        if any(each.trainable and "frozen" not in each.root.state for each in operands):
            result.graph |= {reading}
    if not (differentiable and m.grad_enabled):
        result.graph = NOTHING
    if (device := device_of(m, operands)) is not None and kind is Kind.TENSOR:
        result.state["device"] = device
    return result


def view(m: Machine, base: Obj, *, detached: bool = False) -> Obj:
    result = m.new(Kind.TENSOR)
    result.aliases = parts(m, base)
    result.origin, result.size, result.part = base.origin, base.size, base.part
    result.gradient_of = base.gradient_of
    if not detached:
        result.graph, result.trainable = base.graph, base.trainable
    if "device" in base.state:
        result.state["device"] = base.state["device"]
    return result


def parameter_view(m: Machine, storages: frozenset[Obj], *, trainable: bool = True) -> Obj:
    """One tensor that stands for any of the parameters in these storages."""
    result = m.new(Kind.TENSOR)
    result.aliases, result.registered = storages, True
    result.trainable = trainable and not all("frozen" in each.state for each in storages)
    result.size = max((each.size or 0 for each in storages), default=0) or None
    devices = (each.state["device"] for each in storages if "device" in each.state)
    if (device := next(devices, None)) is not None:
        result.state["device"] = device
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
        target.origin |= computed.origin
        target.graph |= computed.graph
        # A later statement of the loop may send it, which shares it for the next pass.
        older = frozenset(s for s in parts(m, target) if m.loops and s.born < m.loops[-1].born)
        if older and m.stepping is None:
            access(m, Write(older))
        else:
            note_change(m, parts(m, target))
    elif m.stepping is not None and any(each.root.kind is Kind.MODEL for each in storages):
        m.stepping()
    elif m.stepping is None:
        access(m, Write(storages, computed.origin | target.origin, target.part))


def share(m: Machine, storages: frozenset[Obj]) -> None:
    fresh = [each for each in storages if not isinstance(_shared_by(m, each), Share)]
    parallel(m, "a move to shared memory", fresh, STORAGE_COPY_ABOVE)
    mark = Mark(m.emit(Share(storages)))
    for each in fresh:
        m.set_state(each, "shared", mark)


def share_by_pickling(m: Machine, sent: Iterable[Obj], send: Event) -> None:
    for each in sent:
        if each.kind in (Kind.MODEL, Kind.TENSOR) and _shared_by(m, each) is None:
            m.set_state(each, "shared", Mark(send))


def _shared_by(m: Machine, storage: Obj) -> Event | None:
    return next(marks(storage.state.get("shared"), m.path), None)


def replace_storage(
    m: Machine, storages: Iterable[Obj], what: str, *, sets_values: bool = True
) -> None:
    lost = sharing(m, storages)
    if lost:
        m.emit(Unshare(lost, what, sets_values))
    for each in lost:
        m.set_state(each, "shared", None)


def adopt(m: Machine, model: Obj, value: Value) -> None:
    """Note that the models and tensors in the value have become parts of a model."""
    for member in leaves(m, [value], 2):
        part_like = member.kind in (Kind.MODEL, Kind.TENSOR) or (
            member.kind in VAGUE and member.born > model.born
        )
        if part_like and member.owner is None and member is not model.root and not member.aliases:
            member.owner = model
