"""Whether what a worker has learnt gets out of it."""

from __future__ import annotations

from .events import Export, Opaque, Payload, Process, Read, Send
from .values import Obj


def leaves_process(process: Process, storages: frozenset[Obj], *, files: bool = True) -> bool:
    """Whether their weights or gradients are sent, saved, or handed to code that may do either."""
    exports = [each for each in process.all(Export) if files or not each.to_file]
    loads = [each.payload for each in process.all(Send)] + [each.payload for each in exports]
    return any(_carries(load, storages) for load in loads) or any(
        call.given & storages for call in process.all(Opaque)
    )


def _carries(load: Payload, storages: frozenset[Obj]) -> bool:
    for each in load.objects:
        # What a forward pass computes, such as a loss, is not the model.
        reads = (read for read in each.origin if isinstance(read, Read) and not read.is_forward)
        if each in storages or each.gradient_of & storages:
            return True
        if any(read.storages & storages for read in reads):
            return True
    return False
