"""Work on tensors and models."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from msgspec import field

from ..effects import Effect
from ..frames import Loop
from ..path_conditions import ALWAYS, Condition, compatible
from ..values import NOTHING, Obj, Value, marks
from .base import Event
from .communication import Route, Send


class Cuda(Event):
    EFFECT = Effect.DEVICE

    what: str
    uses: bool
    """False if it only initialises CUDA."""
    by_optimizer: bool = False
    """It asks for CUDA's stream, even for CPU parameters, which a forked child cannot do."""
    when: Condition = ALWAYS
    """What holds of the flag that names the device, if that is CUDA."""


def moves_to_cuda(device: Value | None, path: Condition) -> Iterator[Cuda]:
    """The moves that an object's record of its device holds, and that the path allows."""
    moves = marks(device, path)
    return (each for each in moves if isinstance(each, Cuda) and compatible(each.when, path))


class Parallel(Event):
    """An operation that runs on the OpenMP thread pool."""

    EFFECT = Effect.DEVICE

    what: str


class Share(Event):
    EFFECT = Effect.SHARE

    storages: frozenset[Obj]


class Unshare(Event):
    """Shared storages are replaced by private ones."""

    EFFECT = Effect.SHARE

    lost: dict[Obj, Event]
    what: str
    sets_values: bool
    """Whether it is itself an update, rather than a conversion."""


class UnknownMove(Event):
    """Storages go to a device that is not known, so they may no longer be the shared ones."""

    EFFECT = Effect.NONE

    storages: frozenset[Obj]


class Access(Event):
    EFFECT = Effect.WRITE_TENSORS

    storages: frozenset[Obj]
    inputs: frozenset[Read | Loop] = NOTHING
    part: Hashable = None
    shared: dict[Obj, Event] = field(default_factory=dict)
    """Those in shared memory, each with the `Share` or `Send` that put it there."""

    @property
    def effect(self) -> Effect:
        return self.EFFECT | Effect.SHARE if self.shared else self.EFFECT

    def is_really_shared(self, storage: Obj) -> bool:
        """False for an argument that only spawn would have shared."""
        cause = self.shared.get(storage)
        return cause is not None and not (
            isinstance(cause, Send) and cause.route is Route.ARGUMENTS
        )


class Read(Access):
    EFFECT = Effect.READ_TENSORS

    is_forward: bool = False
    is_copy: bool = False
    is_alias: bool = False
    """`state_dict()` or `parameters()`: nothing is read until the result is used."""
    updates_statistics: bool = False


class Write(Access):
    pass


class Step(Write):
    optimizer: Obj | None = None
    private_state: str = ""
    """A piece of the optimizer's state that is not in shared memory."""


class HandOver(Access):
    """Sets the gradients of these storages."""


class Autograd(Event):
    EFFECT = Effect.AUTOGRAD

    graph: frozenset[Read]
    inputs: frozenset[Read | Loop] = NOTHING
    fills_gradients: bool = True
    """False for `autograd.grad`, which returns them."""


class Copy(Event):
    """A deep copy of one or more models."""

    EFFECT = Effect.WRITE_TENSORS

    originals: dict[Obj, Obj]
    """For each new storage, the one that it copies."""
    share: Event | None
    single_threaded: bool
