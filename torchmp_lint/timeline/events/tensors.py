"""Work on tensors and models."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from ..effects import Effect
from ..frames import Loop
from ..values import NOTHING, Obj
from .base import Event
from .communication import Route, Send


@dataclass(eq=False, repr=False)
class Cuda(Event):
    EFFECT = Effect.DEVICE

    what: str
    uses: bool
    """False if it only initialises CUDA."""
    by_optimizer: bool = False
    """It asks for CUDA's stream, even for CPU parameters, which a forked child cannot do."""


@dataclass(eq=False, repr=False)
class Parallel(Event):
    """An operation that runs on the OpenMP thread pool."""

    EFFECT = Effect.DEVICE

    what: str


@dataclass(eq=False, repr=False)
class Share(Event):
    EFFECT = Effect.SHARE

    storages: frozenset[Obj]


@dataclass(eq=False, repr=False)
class Unshare(Event):
    """Shared storages are replaced by private ones."""

    EFFECT = Effect.SHARE

    lost: dict[Obj, Event]
    what: str
    sets_values: bool
    """Whether it is itself an update, rather than a conversion."""


@dataclass(eq=False, repr=False)
class Access(Event):
    EFFECT = Effect.WRITE_TENSORS

    storages: frozenset[Obj]
    shared: dict[Obj, Event] = field(init=False)
    """Those in shared memory, each with the `Share` or `Send` that put it there."""
    inputs: frozenset[Read | Loop] = NOTHING
    part: Hashable = None

    @property
    def effect(self) -> Effect:
        return self.EFFECT | Effect.SHARE if self.shared else self.EFFECT

    def is_really_shared(self, storage: Obj) -> bool:
        """False for an argument that only spawn would have shared."""
        cause = self.shared.get(storage)
        return cause is not None and not (
            isinstance(cause, Send) and cause.route is Route.ARGUMENTS
        )


@dataclass(eq=False, repr=False)
class Read(Access):
    EFFECT = Effect.READ_TENSORS

    is_forward: bool = False
    is_copy: bool = False
    is_alias: bool = False
    """`state_dict()` or `parameters()`: nothing is read until the result is used."""
    updates_statistics: bool = False


@dataclass(eq=False, repr=False)
class Write(Access):
    pass


@dataclass(eq=False, repr=False)
class Step(Write):
    optimizer: Obj | None = None
    private_state: str = ""
    """A piece of the optimizer's state that is not in shared memory."""


@dataclass(eq=False, repr=False)
class HandOver(Access):
    """Sets the gradients of these storages."""


@dataclass(eq=False, repr=False)
class Autograd(Event):
    EFFECT = Effect.AUTOGRAD

    graph: frozenset[Read]
    inputs: frozenset[Read | Loop] = NOTHING
    fills_gradients: bool = True
    """False for `autograd.grad`, which returns them."""


@dataclass(eq=False, repr=False)
class Copy(Event):
    """A deep copy of one or more models."""

    EFFECT = Effect.WRITE_TENSORS

    originals: dict[Obj, Obj]
    """For each new storage, the one that it copies."""
    share: Event | None
    single_threaded: bool
