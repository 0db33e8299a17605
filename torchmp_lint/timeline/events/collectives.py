"""What the ranks of a torch.distributed program do together, and what each does alone."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum, auto

from ..effects import Effect
from ..frames import Loop
from ..ranks import Ranks
from ..values import NOTHING, Obj, Value
from .base import Event
from .tensors import Read

_IN_STEP = Effect.SYNCHRONISE | Effect.COLLECTIVE


class Framework(Enum):
    """What makes the ranks."""

    TORCH = auto()
    ACCELERATE = auto()
    LIGHTNING = auto()
    FABRIC = auto()
    TRANSFORMERS = auto()
    """No call of its own starts them: the project only shows that it expects them."""


class JoinGroup(Event):
    """Makes the process one of several ranks."""

    EFFECT = _IN_STEP

    framework: Framework = Framework.TORCH
    is_presumed: bool = False
    """Whether there are ranks only if the machine has several GPUs, which nothing asks for."""


class Loss(Enum):
    """How the very form of a call loses a collective's result."""

    TEMPORARY = auto()
    REPEATED_TENSOR = auto()
    DROPPED = auto()


class Collective(Event):
    """An operation that every rank of a group has to make, in the same order."""

    EFFECT = _IN_STEP

    operation: str
    """Two collectives can pair up only if they have the same."""
    name: str
    """What a message calls it."""
    is_on_default_group: bool = True
    is_explicit: bool = False
    may_block: bool = True
    """False if it certainly has `async_op=True`."""
    output: Value | None = None
    """What it writes its result into, or gives a reduced copy of."""
    result: Obj | None = None
    """Stands for what an in-place collective returns: None, or else the handle."""
    loss: Loss | None = None
    source: object = None
    """The rank that a broadcast sends from, if it is known."""
    replica: Obj | None = None
    """The wrapper that makes it."""
    is_deferred: bool = False
    """Whether it is made once at the end of the epoch, if any step has asked for it."""
    is_last_resort: bool = False
    """Whether it is in a handler that raises again, so that the job ends in any case."""
    cleans_up_since: int | None = None
    """In a `finally` or the like, the time at which the block that it ends was entered."""


class Wrap(Collective):
    """The constructor of DDP, which copies rank 0's weights."""

    storages: frozenset[Obj] = NOTHING


class Reduction(Collective):
    """A backward pass in which DDP averages gradients."""


class Forward(Event):
    """A call of a DDP wrapper."""

    EFFECT = _IN_STEP

    replica: Obj
    has_gradients: bool
    may_sync: bool
    """False under `no_sync()`."""
    has_buffers: bool
    """Whether it certainly has buffers to broadcast."""
    has_own_data: bool = False
    """Whether its arguments may differ between ranks."""
    reads: frozenset[Read] = NOTHING


class Change(Enum):
    LOAD = "loads weights"
    CLIP = "clips the gradients"
    STEP = "steps the optimizer"
    SCHEDULE = "steps the scheduler"


class Update(Event):
    """Changes a wrapped model in a way that DDP does not pass on to the other ranks."""

    EFFECT = _IN_STEP

    change: Change
    replica: Obj
    follows_local_value: bool = False


class Epoch(Event):
    """One pass over a DataLoader."""

    EFFECT = _IN_STEP

    loader: Obj
    batches: Loop
    """It is in the origin of all that is computed from the batches."""
    sampler: Obj | None = None
    """A DistributedSampler that shuffles from a fixed seed."""
    is_same_on_all_ranks: bool = False


class SetEpoch(Event):
    EFFECT = _IN_STEP

    sampler: Obj | None
    """None if what it is called on is not known."""


class Shard(Event):
    """Indexes something by the rank."""

    EFFECT = Effect.VARY


PathName = tuple[Hashable, ...]
"""A path, as characters and the values that stand between them."""


def is_within(inner: PathName, folder: PathName) -> bool:
    """Whether it is the folder, or inside it."""
    return inner[: len(folder)] == folder and inner[len(folder) :][:1] in ((), ("/",))


class PathAction(Enum):
    READ = auto()
    WRITE = auto()
    MAKE_FOLDER = auto()


class PathUse(Event):
    """A rank reads or writes a file, or makes a folder."""

    EFFECT = Effect.READ_FILE

    action: PathAction
    name: PathName
    is_uniform: bool
    """Whether the path is certainly the same on all ranks."""
    is_tolerant: bool = False
    """Whether an error is caught, or `exist_ok` is given."""
    has_local_data: bool = False


class UnsetRead(Event):
    """Reads a variable or attribute that only some of the ranks that get here have set.

    On the others it is missing, or is None and is looked into.
    """

    EFFECT = Effect.VARY

    name: str
    value: Value
    setting: Ranks
