"""Follows what a DataLoader's workers have sent, into the containers that keep it alive."""

from __future__ import annotations

from dataclasses import replace

from ..timeline.events import Batch, Keep
from ..timeline.facts import Item, ProcessState, Tag
from ..timeline.values import CONTAINERS, Kind, Obj, Value, alternatives, known, narrow, objects
from .machine import Machine

_USUAL_OPEN_FILES = 1024


def batch_in(value: Obj) -> Batch | None:
    """The batch that it is, or the part of one that it was taken out as."""
    if value.batch is not None or value.member_of is None:
        return value.batch
    whole, name = value.member_of
    if not isinstance(whole, Obj) or (batch := batch_in(whole)) is None:
        return None
    if name == "data":
        return batch
    key = next((key for key, item in whole.items.items() if item is value), None)
    # An index that is not a constant may be a mask, which copies.
    if not isinstance(key, Item):
        return None
    if isinstance(batch.sample, Obj) and batch.sample.kind in CONTAINERS:
        return replace(batch, sample=batch.sample.items.get(key.key))
    return batch


def _has_tensor(sample: Value | None, batch: Batch, depth: int = 3) -> bool:
    def has(each: Value) -> bool:
        if not isinstance(each, Obj):
            return batch.is_collated and isinstance(known(each), int | float)
        if each.kind in CONTAINERS:
            return depth > 0 and any(_has_tensor(v, batch, depth - 1) for v in each.items.values())
        is_number = each.tag in (Tag.SAMPLE_INDEX, Tag.COUNTER) or each.maker.startswith("numpy.")
        return each.kind is Kind.TENSOR or (batch.is_collated and is_number)

    return sample is not None and all(map(has, alternatives(sample)))


def _kept_batch(m: Machine, value: Value, depth: int = 2) -> Batch | None:
    # With several options, it is on the CPU on some machines only.
    if not isinstance(single := narrow(value, m.here.path), Obj):
        return None
    if single.kind in CONTAINERS:
        inner = (_kept_batch(m, each, depth - 1) for each in single.items.values() if depth)
        return next(filter(None, inner), None)
    batch = batch_in(single)
    is_tensor = batch is not None and (batch.is_tensor or _has_tensor(batch.sample, batch))
    return batch if batch is not None and is_tensor and batch.is_shared else None


def note_kept(m: Machine, container: Obj, value: Value, *, is_whole_pass: bool = False) -> None:
    if not (is_whole_pass or any(loop.loader for loop in m.here.loops)):
        return
    if container.tag in (Tag.GENERATOR, Tag.BOUNDED) or (batch := _kept_batch(m, value)) is None:
        return
    chosen = m.setting(ProcessState.OPEN_FILES)
    limit = _USUAL_OPEN_FILES if chosen is None else known(chosen)
    m.emit(Keep(container, batch, value, limit if type(limit) is int else None, is_whole_pass))


def note_rows_kept(m: Machine, container: Obj, rows: Value) -> None:
    """A tensor's rows are views of it. An array's may be scalars, which are copies."""
    if all(each.tag is not Tag.ARRAY for each in objects(rows)):
        note_kept(m, container, rows)
