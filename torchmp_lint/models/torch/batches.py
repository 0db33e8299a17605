"""What arrives from a DataLoader's workers, and which uses of it keep their shared memory."""

from __future__ import annotations

import math
from dataclasses import replace

from ...interpreter.batches import batch_in
from ...interpreter.heap import length
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Batch, Launch, Process
from ...timeline.facts import ProcessState, Tag
from ...timeline.values import CONTAINERS, NONE, Const, Obj, Value, alternatives, known
from ..tables.torch_api import VIEW_METHODS


def sent_by(m: Machine, launch: Launch, sample: Value | None) -> Batch:
    options = launch.handle.attrs
    is_pinned = any(known(each) is not False for each in alternatives(options.get("pin_memory")))
    return Batch(
        launch,
        _count(m, launch.handle, options.get(launch.launcher.target)),
        sample,
        is_collated=options.get("collate_fn", NONE) == NONE and options.get("batch_size") != NONE,
        is_shared=not is_pinned and m.setting(ProcessState.SHARING_BY_NAME) is None,
    )


def is_given_sampler(loader: Obj) -> bool:
    return any(loader.attrs.get(name, NONE) != NONE for name in ("sampler", "batch_sampler"))


def _count(m: Machine, loader: Obj, dataset: Value | None) -> int | None:
    given = loader.attrs.get("batch_size", NONE)
    size = 1 if given == NONE else known(given)
    if is_given_sampler(loader) or not loader.exact or type(size) is not int or size < 1:
        return None
    samples = length_of(m, dataset)
    return math.ceil(samples / size) if samples else None


def length_of(m: Machine, dataset: Value | None) -> int | None:
    if not isinstance(dataset, Obj):
        return None
    if dataset.cls is None or dataset.cls.find("__len__") is None:
        return length(dataset) if dataset.kind in CONTAINERS else dataset.length
    # It is asked off the record, since no rule is about this call.
    frames = len(m.frames)
    with m.inside(Process(m.here.process.number), m.here.path):
        answer = known(m.call_method(dataset, "__len__"))
    del m.frames[frames:]
    return answer if type(answer) is int else None


def note_method(m: Machine, receiver: Obj, call: Invocation, result: Value) -> None:
    """A tensor's method has been called on a value of unknown type."""
    if not isinstance(result, Obj) or (batch := batch_in(receiver)) is None:
        return
    if call.name in VIEW_METHODS or (call.name == "cpu" and result is receiver):
        m.store.update(result, batch=replace(batch, is_tensor=True))
        if call.name == "numpy":
            result.tag = Tag.ARRAY
    elif call.name == "to" and call.get(0, "device") != Const("cpu"):
        # For a device that is not known, the result stands for the receiver and for a copy.
        m.store.update(receiver, batch=replace(batch, is_shared=False))
