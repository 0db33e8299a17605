"""Locks, queues, pipes, events and shared values."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...interpreter import dataflow
from ...interpreter.heap import sequence, storages_in
from ...interpreter.invocation import Invocation
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...settings.launchers import Pickler
from ...syntax import nodes as ir
from ...timeline.events import (
    Close,
    MakePrimitive,
    Peek,
    Process,
    Route,
    ShareByName,
    Signal,
    Sleep,
    Wait,
    WaitFor,
)
from ...timeline.facts import ProcessState, Tag
from ...timeline.values import (
    CONTAINERS,
    FALSE,
    NONE,
    Const,
    Flag,
    Kind,
    Mark,
    Obj,
    Value,
    alternatives,
    is_plain,
    known,
    objects,
)
from ..registry import ANY_METHOD, attributes, context, function, method, special
from ..tables.calls import Meaning
from ..torch import memory
from . import launching
from .start_methods import fix_default, starts

_LOCKS = (Kind.LOCK, Kind.THREAD_LOCK)
_KINDS = {
    Meaning.LOCK: Kind.LOCK,
    Meaning.QUEUE: Kind.QUEUE,
    Meaning.SIGNAL: Kind.SIGNAL,
    Meaning.SHARED_VALUE: Kind.SHARED_VALUE,
}
_PICKLERS = {"multiprocess": Pickler.DILL, "billiard": Pickler.PICKLE}
_TAGS = {"Barrier": Tag.BARRIER}
KIND_OF = {
    name.rpartition(".")[2]: k for meaning, k in _KINDS.items() for name in meaning.value.split()
}


@dataclass
class _Channels:
    """Kept outside the store, since what one process puts in, another takes out."""

    contents: dict[Obj, list[Value]] = field(default_factory=dict)
    readers: dict[Obj, set[Process]] = field(default_factory=dict)
    peers: dict[Obj, Obj] = field(default_factory=dict)


@function(*_KINDS)
def _primitive(m: Machine, call: Invocation) -> Value:
    made = m.new(KIND_OF[call.last_name], call.name, _TAGS.get(call.last_name))
    if call.last_name.endswith("Semaphore") and known(call.get(0, "value") or Const(1)) != 1:
        made.kind = Kind.SIGNAL
    if made.kind is Kind.SHARED_VALUE and objects(call.get(0, "typecode_or_type")):
        made.tag = Tag.OF_RECORDS
    if not call.last_name.startswith("Raw") and known(call.get(None, "lock")) is not False:
        m.emit(MakePrimitive(made, starts(m, call.context)))
    if not call.last_name.startswith("Raw") and call.context is None:
        fix_default(m)
    if made.kind is Kind.QUEUE and call.get(0, "maxsize") not in (None, Const(0)):
        made.tag = Tag.BOUNDED
    if made.tag is Tag.BARRIER and (timeout := call.get(2, "timeout")) is not None:
        made.attrs["timeout"] = timeout
    made.held = objects(
        call.get(0, "lock") if call.last_name == "Condition" else call.get(None, "lock")
    )
    return made


@function(Meaning.COPYING_QUEUE)
def _copying_queue(m: Machine, call: Invocation) -> Value:
    """It belongs to no context of `multiprocessing`, and sends copies of tensors."""
    return m.new(Kind.QUEUE, call.name)


@function(Meaning.FILE_LOCK)
def _file_lock(m: Machine, call: Invocation) -> Value:
    """Every process that opens the same path has the same lock."""
    lock = m.new(Kind.LOCK, call.name, Tag.FILE_LOCK)
    lock.process, lock.loops, lock.at_import = m.main, (), False
    return m.singleton((Tag.FILE_LOCK, known(call.get(0))), lock)


@function(Meaning.THREAD_LOCK, Meaning.THREAD_QUEUE)
def _thread_primitive(m: Machine, call: Invocation) -> Value:
    return m.new(
        Kind.THREAD_QUEUE if "Queue" in call.name else Kind.THREAD_LOCK,
        call.name,
        _TAGS.get(call.last_name),
    )


@function(Meaning.SHARING_STRATEGY)
def _set_sharing_strategy(m: Machine, call: Invocation) -> None:
    by_name = known(call.get(0, "new_strategy")) != "file_descriptor"
    m.configure(ProcessState.SHARING_BY_NAME, Mark(m.emit(ShareByName())) if by_name else None)


@function(Meaning.PIPE)
def _pipe(m: Machine, call: Invocation) -> Value:
    first, second = m.new(Kind.PIPE, call.name), m.new(Kind.PIPE, call.name)
    m.notes(_Channels).peers.update({first: second, second: first})
    return sequence(m, [first, second], Kind.TUPLE)


@method((Kind.QUEUE, Kind.PIPE, Kind.THREAD_QUEUE), "put put_nowait send")
def _put(m: Machine, channel: Obj, call: Invocation) -> None:
    channels = m.notes(_Channels)
    destination = channels.peers.get(channel, channel)
    item = call.get(0, "obj", "item") or m.unknown()
    if channel.tag is Tag.BOUNDED and (seconds := launching.seconds(call.get(2, "timeout"))):
        m.emit(Wait(WaitFor.ROOM, channel, timed=True, seconds=seconds))
    if channel.kind is not Kind.THREAD_QUEUE:
        sent = launching.send(m, Route.CHANNEL, [item], launching.cargo_of(call), m.site)
        sent.channel = destination
        sent.by_file_name = isinstance(m.setting(ProcessState.SHARING_BY_NAME), Mark)
        sent.pickler = _PICKLERS.get(channel.maker.partition(".")[0], sent.pickler)
        if sent.pickler.shares_tensors:
            memory.share_by_pickling(m, sent.payload.objects, sent)
        m.emit(Signal(destination))
    contents = channels.contents.setdefault(destination, [])
    if item in contents:
        return
    contents.append(item)
    if any(dataflow.is_watched(each) for each in storages_in(m, payload(m, [item]).objects)):
        waiting = channels.readers.pop(destination, set()) - {m.here.process}
        ordered = sorted(waiting, key=lambda process: process.number)
        m.notes(launching.Children).stale.update(dict.fromkeys(ordered, True))
        launching.refresh(m)


@method((Kind.QUEUE, Kind.PIPE, Kind.THREAD_QUEUE), "get get_nowait recv")
def _get(m: Machine, channel: Obj, call: Invocation) -> Value:
    timed = call.name == "get_nowait" or call.get(0, "block") == FALSE
    m.emit(Wait(WaitFor.MESSAGE, channel, timed, launching.seconds(call.get(1, "timeout"))))
    channels = m.notes(_Channels)
    channels.readers.setdefault(channel, set()).add(m.here.process)
    sent = [option for item in channels.contents.get(channel, ()) for option in alternatives(item)]
    return m.any_of([*(_received(m, item) for item in sent if not is_plain(item)), m.data()])


def _received(m: Machine, item: Value, depth: int = 3) -> Value:
    """Arrays arrive as copies. No constant is certain, as other messages may not have been seen."""
    if isinstance(item, Const | Flag) or (isinstance(item, Obj) and item.tag is Tag.ARRAY):
        return m.data()
    if isinstance(item, Obj) and item.kind in CONTAINERS and depth:
        copy = m.new(item.kind)
        copy.exact, copy.repeats = item.exact, item.repeats
        copy.items.update({key: _received(m, v, depth - 1) for key, v in item.items.items()})
        return copy
    return item


@method(Kind.SIGNAL, "set release notify notify_all")
@method(Kind.QUEUE, "task_done")
def _signal(m: Machine, channel: Obj, call: Invocation) -> None:
    m.emit(Signal(channel))


@method(Kind.SIGNAL, "wait acquire")
@method(Kind.QUEUE, "join")
def _wait(m: Machine, channel: Obj, call: Invocation) -> Value:
    if channel.tag is Tag.BARRIER:
        m.emit(Signal(channel))
    timeout = call.get(int(call.name == "acquire"), "timeout") or channel.attrs.get("timeout")
    m.emit(Wait(WaitFor.SIGNAL, channel, seconds=launching.seconds(timeout)))
    return m.data()


@method((Kind.QUEUE, Kind.PIPE, Kind.SIGNAL), "empty full qsize poll is_set")
def _poll(m: Machine, channel: Obj, call: Invocation) -> Value:
    until = WaitFor.ROOM if call.name == "full" else WaitFor.STATUS
    m.emit(Wait(until, channel, timed=True, seconds=launching.seconds(call.get(0, "timeout"))))
    return m.data()


@method((Kind.QUEUE, Kind.PIPE), "close")
def _close(m: Machine, channel: Obj, call: Invocation) -> None:
    m.emit(Close(channel))


@method(_LOCKS, "acquire")
def acquire(m: Machine, lock: Obj, call: Invocation | None = None) -> Value:
    timeout = call.get(1, "timeout") if call else None
    m.emit(Wait(WaitFor.LOCK, lock, seconds=launching.seconds(timeout)))
    m.here.locks |= {lock, *(each for each in lock.held if isinstance(each, Obj))}
    return m.data()


@method(_LOCKS, "release")
def release(m: Machine, lock: Obj, call: Invocation | None = None) -> None:
    m.here.locks -= {lock, *lock.held}


@method(_LOCKS, "wait wait_for")
def _wait_for_condition(m: Machine, lock: Obj, call: Invocation) -> Value:
    timeout = call.get(int(call.name == "wait_for"), "timeout")
    m.emit(Wait(WaitFor.SIGNAL, lock, seconds=launching.seconds(timeout)))
    return m.data()


@method(Kind.LOCK, "notify notify_all")
def _notify(m: Machine, lock: Obj, call: Invocation) -> None:
    m.emit(Signal(lock))


@context(*_LOCKS, Kind.RUNTIME_LOCK, Kind.SHARED_VALUE)
def hold(m: Machine, lock: Obj, body: Body) -> None:
    already = lock in m.here.locks
    acquire(m, lock)
    body(lock)
    if not already:
        release(m, lock)


@context(Kind.SIGNAL)
def _hold_semaphore(m: Machine, semaphore: Obj, body: Body) -> None:
    m.emit(Wait(WaitFor.SEMAPHORE))
    body(semaphore)


@method(Kind.SHARED_VALUE, "get_lock")
def _own_lock(m: Machine, value: Obj, call: Invocation) -> Value:
    return value


@method(Kind.SHARED_VALUE, "acquire")
def _acquire_value(m: Machine, value: Obj, call: Invocation) -> Value:
    return acquire(m, value, call)


@method(Kind.SHARED_VALUE, "release")
def _release_value(m: Machine, value: Obj, call: Invocation) -> None:
    release(m, value)


@special(Kind.SHARED_VALUE, "__iter__ __getitem__ __setitem__")
def _use_elements(m: Machine, array: Obj, call: Invocation) -> Value | None:
    m.emit(Peek(array))
    return m.unknown() if array.tag is Tag.OF_RECORDS and len(call.args) == 1 else None


@special(Kind.SHARED_VALUE, "__setattr__")
def _set_value(m: Machine, value: Obj, call: Invocation) -> Value:
    m.emit(Peek(value))
    m.emit(Signal(value))
    return NONE


@attributes(Kind.SHARED_VALUE)
def _value(m: Machine, value: Obj, name: str) -> Value | None:
    if name != "value":
        return None
    m.emit(Peek(value))
    # A loop that tests it is waiting for another process.
    if isinstance(m.here.frame.statement, ir.While):
        m.emit(Wait(WaitFor.SHARED_VALUE, value, timed=True))
    return m.data()


@method(
    (*_LOCKS, Kind.QUEUE, Kind.THREAD_QUEUE, Kind.PIPE, Kind.SIGNAL, Kind.SHARED_VALUE), ANY_METHOD
)
def _any_method(m: Machine, primitive: Obj, call: Invocation) -> Value:
    return m.data()


@function(Meaning.BLOCK)
def _block(m: Machine, call: Invocation) -> Value:
    m.emit(Wait(WaitFor.OTHER, seconds=launching.seconds(call.get(1, "timeout"))))
    return m.data()


@function(Meaning.SLEEP)
def _sleep(m: Machine, call: Invocation) -> None:
    m.emit(Sleep(launching.seconds(call.get(0))))
