"""What cloudpickle and dill take along with the code that they send by value."""

from __future__ import annotations

from .events import GlobalRead, Process
from .facts import Tag
from .timeline import Timeline
from .values import Scope


def not_sent_by_value(timeline: Timeline, worker: Process) -> list[GlobalRead]:
    """The worker's reads of state that it has only from importing a module."""
    reads = worker.all(GlobalRead)
    sent = {read for read in reads if _is_sent(timeline, read)}
    carried = {each for read in sent for each in read.payload.objects}
    return [read for read in reads if read not in sent and read.owner not in carried]


def _is_sent(timeline: Timeline, read: GlobalRead) -> bool:
    """The script's code, and any that pickle cannot find by name, goes with its own globals."""
    script = timeline.entry if timeline.function is None else None
    if not isinstance(read.owner, Scope):
        return read.owner.site.unit is script and read.owner.tag is not Tag.REGISTRY
    function = read.site.frame.function
    is_local = function and (function.is_local or (function.owner and function.owner.is_local))
    return read.owner.unit is script or (bool(is_local) and read.owner.unit is read.site.unit)
