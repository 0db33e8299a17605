"""The runtime's own calls, so that a fixed program is clean."""

from __future__ import annotations

from ...interpreter.heap import leaves, sequence, storages_in
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...timeline.facts import State, Tag
from ...timeline.values import TRUE, VAGUE, External, Kind, Value
from ..registry import function
from ..tables.calls import Meaning
from .start_methods import RUNTIME_CONTEXT


@function(Meaning.RUNTIME_LOCK)
def _runtime_lock(m: Machine, call: Invocation) -> Value:
    lock = m.new(
        Kind.RUNTIME_LOCK, call.name, Tag.WRITE_LOCK if call.last_name == "writing" else None
    )
    reached = payload(m, call.args)
    # With an argument that is not understood, it may cover anything.
    vague = any(each.kind in VAGUE for each in leaves(m, call.args))
    lock.aliases = None if vague else storages_in(m, reached.objects)
    return lock


@function(Meaning.SHARE_CUDA)
def _share_cuda(m: Machine, call: Invocation) -> Value:
    for each in payload(m, call.args).on_cuda:
        m.set_state(each, State.HANDED_OVER, TRUE)
    if len(call.args) == 1 and not call.open:
        return call.args[0]
    return sequence(m, call.args, Kind.TUPLE)


@function(Meaning.RUNTIME_CONTEXT)
def _runtime_context(m: Machine, call: Invocation) -> Value:
    return External("multiprocessing", RUNTIME_CONTEXT)
