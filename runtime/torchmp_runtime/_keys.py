"""Gives each shared storage a number that is the same in every process."""

import hashlib
import os
import re
from dataclasses import dataclass, field

import torch
from torch import UntypedStorage

from . import _cuda, _tensors, _torch_private

LIMIT = 1 << 60

# Each kind of identity has a quarter of the numbers.
_QUARTER = LIMIT // 4
_INODES, _NAMES, _CUDA = 0, _QUARTER, 2 * _QUARTER

_COLLECTIONS = (list, tuple, dict, set)

# The data pointer is kept too, because sharing by the other strategy relocates a storage.
_known = _torch_private.StorageTable[dict[int, int]]()


@dataclass
class Memory:
    """The shared memory behind some objects."""

    keys: set[int] = field(default_factory=set)
    devices: set[torch.device] = field(default_factory=set)


def find(objects: tuple[object, ...], *, to_write: bool) -> Memory:
    """Raises if a lock on `objects` would guard less than it seems to."""
    memory, unmarked = Memory(), []
    for storage in filter(UntypedStorage.is_shared, _storages(objects)):
        known = _known.get(storage)
        if known and (key := known.get(storage.data_ptr())) is not None:
            memory.keys.add(key)
            continue
        _torch_private.require_api()
        if not _cuda.holds(storage):
            if (key := _cpu_key(storage)) is not None:
                known = _known.setdefault(storage, {})
                known.clear()
                known[storage.data_ptr()] = key
                memory.keys.add(key)
        elif (mark := _cuda.marks.get(storage)) is None:
            unmarked.append(_torch_private.address(storage))
        elif to_write and mark.copied_because:
            raise _cuda.refusal(mark.copied_because)
        else:
            memory.keys.add(_CUDA + mark.serial)
            memory.devices.add(storage.device)
    if unmarked and not _torch_private.exchanged().isdisjoint(unmarked):
        raise RuntimeError(
            "cannot lock CUDA tensors that went between processes without share_cuda(); "
            "wrap them in it where they are sent"
        )
    return memory


def _storages(objects: tuple[object, ...]) -> list[UntypedStorage]:
    tensors = []
    for position, value in enumerate(objects, 1):
        found = _tensors.find(value)
        if not found and value is not None and not _may_hold_nothing(value):
            raise TypeError(
                f"nothing to lock: argument {position} ({type(value).__name__}) holds no tensors"
            )
        tensors += found
    if all(value is None for value in objects):
        raise TypeError("nothing to lock: pass a model, an optimizer or tensors")
    return _tensors.storages(tensors)


def _may_hold_nothing(value: object) -> bool:
    """A module may have no tensors under some settings, and a collection none as yet."""
    return isinstance(value, torch.nn.Module) or (isinstance(value, _COLLECTIONS) and not value)


def _cpu_key(storage: UntypedStorage) -> int | None:
    """Storages that were shared one after another get consecutive numbers."""
    segment = _torch_private.segment(storage)
    if segment is None:
        return None
    if isinstance(segment, bytes):
        # torch's names are /torch_<pid>_<random>_<counter>.
        parts = re.fullmatch(rb".*torch_(\d+)_\d+_(\d+)", segment)
        origin, counter = (parts[1], int(parts[2])) if parts else (segment, 0)
        return _NAMES + (_scatter(origin) + counter) % _QUARTER
    status = os.stat(segment)
    return _INODES + (_scatter(b"%d" % status.st_dev) + status.st_ino) % _QUARTER


def _scatter(origin: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(origin, digest_size=8).digest(), "big")
