"""Ray's tasks and actors. Each runs in a fresh interpreter, on copies of what it is given."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...interpreter.branching import on_each
from ...interpreter.heap import append, entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...syntax import nodes as ir
from ...timeline.events import Export, Launch, Process, Route, Send
from ...timeline.values import (
    NONE,
    SEQUENCES,
    Class,
    External,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    objects,
)
from ..processes import launching, pools
from ..processes.arguments import Arguments
from ..registry import attributes, function, method
from ..tables.calls import Meaning
from ..tables.library_launchers import RAY

_GIVEN = Arguments(RAY, Invocation(), {})


@dataclass
class _Actor:
    process: Process
    instance: Value = NONE
    called: set[str] = field(default_factory=set)
    """Each method is followed once, since actors may call each other without end."""


@dataclass
class _Records:
    targets: dict[Obj, tuple[_Actor, str]] = field(default_factory=dict)
    """For an actor's handle and for each of its methods. The handle has no method's name."""


@function(Meaning.RAY_REMOTE)
def _remote(m: Machine, call: Invocation) -> Value:
    if not call.args:
        return External(call.name)
    remote = m.new(Kind.REMOTE, call.name)
    remote.attrs["_function"] = call.args[0]
    is_decorator = isinstance(m.here.frame.statement, ir.FunctionDef | ir.ClassDef)
    for each in alternatives(call.args[0]) if is_decorator else ():
        if isinstance(each, Function | Class):
            # Its name now stands for the wrapper, so it is pickled by value.
            m.store.update(each, is_local=True)
    return remote


@attributes(Kind.REMOTE)
def _actor_method(m: Machine, handle: Obj, name: str) -> Value:
    targets = m.notes(_Records).targets
    if handle not in targets:
        return m.unknown()
    bound = m.new(Kind.REMOTE, handle.maker)
    targets[bound] = (targets[handle][0], name)
    return bound


@method(Kind.REMOTE, "options")
def _options(m: Machine, remote: Obj, call: Invocation) -> Value:
    return remote


@method(Kind.REMOTE, "remote")
def _call(m: Machine, remote: Obj, call: Invocation) -> Value:
    # A reference that is itself an argument arrives as its value.
    planned = call.with_args(_value_of(m, each) for each in call.args)
    planned.kwargs = {name: _value_of(m, each) for name, each in call.kwargs.items()}
    if (bound := m.notes(_Records).targets.get(remote)) is not None:
        return _call_method(m, *bound, planned)

    def start(target: Value) -> Value:
        if isinstance(target, Class):
            return _start_actor(m, target, planned)
        return pools.submit(m, pools.opened(m, _GIVEN), target, planned)

    return on_each(m, remote.attrs.get("_function") or m.unknown(), start)


def _value_of(m: Machine, value: Value) -> Value:
    def resolved(each: Value) -> Value:
        return each.attrs["answer"] if isinstance(each, Obj) and each.kind is Kind.TASK else each

    return on_each(m, value, resolved) if objects(value, Kind.TASK) else value


def _start_actor(m: Machine, cls: Class, call: Invocation) -> Value:
    handle = m.new(Kind.REMOTE, RAY.call)
    started = launching.launch(m, _GIVEN, handle, None)
    actor = _Actor(launching.child(m, started, _send(m, started, [cls, *call.values])))
    actor.process.payload = payload(m, [cls, *call.values])
    m.notes(_Records).targets[handle] = (actor, "")

    def build() -> None:
        actor.instance = launching.call_target(m, cls, call)

    launching.run(m, actor.process, build)
    return handle


def _send(m: Machine, started: Launch, values: list[Value]) -> Send:
    sent = launching.send(m, Route.TASK, values, (), m.site)
    sent.launch, sent.pickler = started, RAY.pickler
    return sent


def _call_method(m: Machine, actor: _Actor, name: str, call: Invocation) -> Value:
    assert actor.process.launch is not None
    sent = _send(m, actor.process.launch, call.values)

    def body() -> None:
        launching.receive_copies(m, sent.payload.objects)
        result = m.invoke(m.attribute(actor.instance, name), call)
        m.emit(Export(payload(m, [result])))

    # What another worker holds would count as the actor's own, and its parent's.
    if name not in actor.called and m.here.process is actor.process.parent:
        actor.called.add(name)
        actor.process.payload.objects += sent.payload.objects
        launching.run(m, actor.process, body)
    return pools.task_of(m, m.unknown(), [actor.process])


@function(Meaning.RAY_GET)
def _get(m: Machine, call: Invocation) -> Value:
    def get(references: Value) -> Value:
        if not (isinstance(references, Obj) and references.kind in SEQUENCES):
            return pools.answer_of(m, references)
        values = sequence(m, [])
        for key, each in entries(m, references):
            append(m, values, pools.answer_of(m, each), (references.repeats or {}).get(key))
        values.exact = references.exact
        return values

    return on_each(m, call.get(0, "object_refs") or m.unknown(), get)


@function(Meaning.RAY_PUT)
def _put(m: Machine, call: Invocation) -> Value:
    value = call.get(0, "value") or m.unknown()
    m.emit(Export(payload(m, [value])))
    return pools.task_of(m, value, [])
