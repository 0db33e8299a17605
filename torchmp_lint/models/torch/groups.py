"""Process groups, and the records that the models of ranks share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...interpreter.branching import branch
from ...interpreter.heap import leaves, storages_in
from ...interpreter.machine import Machine
from ...interpreter.ranking import known_by_rank
from ...interpreter.spreads import live, spread_of
from ...timeline.events import (
    Change,
    Collective,
    Forward,
    Framework,
    JoinGroup,
    Process,
    Reduction,
    Signal,
    Update,
    Wait,
    WaitFor,
    Wrap,
)
from ...timeline.facts import Spread, State, Tag
from ...timeline.frames import Site
from ...timeline.path_conditions import Condition
from ...timeline.ranks import RANK, Group, Ranks, only_on
from ...timeline.values import (
    NONE,
    TRUE,
    VAGUE,
    External,
    Flag,
    Kind,
    Obj,
    Value,
    alternatives,
    marks,
    objects,
)

_DEFAULT_GROUPS = (NONE, External("torch.distributed.group.WORLD"))


@dataclass
class HandedOver:
    loaders: dict[Obj, tuple[Process, Site, Condition]] = field(default_factory=dict)
    """Where each was first given to a library."""


def join(
    m: Machine, rank: Value | None = None, *, framework: Framework = Framework.TORCH
) -> JoinGroup:
    """Make this process one of several ranks."""
    process = m.here.process
    if process.group is None:
        process.group = Group(known_by_rank(m, RANK), m.new(Kind.SIGNAL, tag=Tag.BARRIER))
    process.group.joins.append(event := m.emit(JoinGroup(framework)))
    given = m.site.stack()[0].frame.arguments.values() if process.worker_loop else ()
    numbers = [v for v in given if isinstance(v, Obj) and v.index_of is process.worker_loop]
    for each in (*numbers, *alternatives(rank)):
        if isinstance(each, Flag):
            process.group.named.add(each)
        elif isinstance(each, Obj) and each.kind in VAGUE and each.by_rank is None:
            m.store.update(each, by_rank=RANK, spread=Spread.VARYING)
    return event


def on_first_rank(m: Machine, run: Callable[[], Value | None]) -> Value | None:
    """Run code that a library keeps the other ranks from running."""
    group, path = m.here.process.group, m.here.path
    ranks = Ranks.FIRST if group is None else group.ranks(path)
    if ranks is not Ranks.ALL:
        return NONE if ranks is Ranks.OTHERS else run()
    return branch(m, [(only_on(Ranks.FIRST), run), (only_on(Ranks.OTHERS), lambda: NONE)])


def emit_collective(m: Machine, event: Collective) -> Collective:
    event.cleans_up_since = m.here.cleans_up_since
    if event.replica is not None and "process_group" in event.replica.attrs:
        event.is_on_default_group = False
    return m.emit(event)


def hidden_collective(
    m: Machine, operation: str, name: str, replica: Obj | None = None
) -> Collective:
    event = emit_collective(m, Collective(operation, name, replica=replica))
    if operation == "barrier":
        pass_barrier(m)
    return event


def note_gathering(m: Machine, values: Iterable[Value], name: str) -> None:
    """For a call that communicates if `fully_shard` has split these models or parameters."""
    storages = storages_in(m, values) if m.here.process.group is not None else ()
    if any(m.state(each, State.FULLY_SHARDED) == TRUE for each in storages):
        hidden_collective(m, name, f"{name} of a sharded model")


def pass_barrier(m: Machine) -> None:
    """To the rules about shared memory, it is as a `multiprocessing.Barrier`."""
    if (group := m.here.process.group) is not None:
        m.emit(Signal(group.barrier))
        m.emit(Wait(WaitFor.SIGNAL, group.barrier))


def is_default(m: Machine, group: Value | None) -> bool:
    return all(each in _DEFAULT_GROUPS for each in live(m, group))


def agreed(m: Machine, kind: Kind = Kind.DATA) -> Obj:
    made = m.new(kind)
    made.spread = Spread.AGREED
    return made


def set_spread(m: Machine, values: Iterable[Value], spread: Spread) -> None:
    """For values that a call overwrites, and for the tensors that they are views of."""
    for each in leaves(m, values):
        for part in (each, *(each.aliases or ())):
            if part.kind in (Kind.TENSOR, *VAGUE):
                m.store.update(part, spread=spread, by_rank=None)
        if each.view_of is not None:
            set_spread(m, [each.view_of], spread)


def note_overwrite(m: Machine, tensor: Obj, sources: Iterable[Value]) -> None:
    """A rank's own tensor is that no longer once the result of a collective is copied into it."""
    if tensor.spread is Spread.LOCAL and spread_of(m, sources) is Spread.AGREED:
        set_spread(m, [tensor], Spread.AGREED)


def receive(m: Machine, output: Value, spread: Spread, *, as_objects: bool) -> None:
    """A collective fills the tensors of its output, or else replaces the entries of a list."""
    if not as_objects:
        set_spread(m, [output], spread)
        return
    for received in objects(output, Kind.LIST):
        m.store.update(received, in_hash_order=False)
        for key in list(received.items):
            entry = m.data()
            entry.spread = spread
            m.store.set(received, received.items, key, entry)


def note_escape(m: Machine, given: Iterable[Obj]) -> None:
    """Whatever is handed a loader, a sampler or a wrapper may do what the program leaves undone."""
    for each in given:
        if each.kind in (Kind.LOADER, Kind.SAMPLER, Kind.REPLICA):
            m.store.remember(each, each.state, State.ESCAPED, TRUE)
        if each.kind is Kind.LOADER:
            m.notes(HandedOver).loaders.setdefault(each, (m.here.process, m.site, m.here.path))


def replicas_over(m: Machine, storages: Iterable[Obj]) -> list[Obj]:
    group = m.here.process.group
    wraps = (m.state(each, State.WRAPPED) for each in group.replicas) if group else ()
    wanted = frozenset(storages)
    return [
        wrap.replica
        for mark in wraps
        for wrap in marks(mark, m.here.path)
        if isinstance(wrap, Wrap) and wrap.replica and not wrap.storages.isdisjoint(wanted)
    ]


def note_update(m: Machine, change: Change, storages: Iterable[Obj], local: bool = False) -> None:
    for replica in replicas_over(m, storages):
        m.emit(Update(change, replica, local))


def average_gradients(m: Machine) -> None:
    """A backward pass communicates if a wrapper's forward pass has prepared for it."""
    group = m.here.process.group
    for replica in group.replicas if group else ():
        for forward in marks(m.state(replica, State.AWAITS_BACKWARD), m.here.path):
            assert isinstance(forward, Forward)
            name = "the backward pass of a DDP model"
            emit_collective(m, Reduction("backward", name, replica=replica)).path |= forward.path
            break
        m.set_state(replica, State.AWAITS_BACKWARD, None)


def first_rank_only(m: Machine, function: Value) -> Obj:
    """What a decorator such as `rank_zero_only` makes of a function."""
    made = m.new(Kind.FIRST_RANK_ONLY)
    made.held = [function]
    return made
