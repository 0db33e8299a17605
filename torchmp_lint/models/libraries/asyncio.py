"""The event loop, as far as it hands work to executors."""

from __future__ import annotations

from ...interpreter.branching import on_each
from ...interpreter.heap import append
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.values import Kind, Method, Obj, Value, objects
from ..processes import pools
from ..registry import ANY_MAKER, function, member, special
from ..tables.calls import Meaning


@member(ANY_MAKER, "run_in_executor")
def _run_in_executor(m: Machine, loop: Obj, call: Invocation) -> Value | None:
    if len(call.args) < 2:
        return None
    task = Invocation(call.args[1:], {}, call.open, call.written[1:])

    def submit(executor: Value) -> Value:
        if not objects(executor, Kind.POOL):
            # The loop's own executor, which None asks for, is one of threads.
            executor = m.new(Kind.THREAD_POOL)
        return m.invoke(Method(executor, "submit"), task)

    return on_each(m, call.args[0], submit)


@function(Meaning.IN_THREAD)
def _in_thread(m: Machine, call: Invocation) -> Value:
    return m.invoke(Method(m.new(Kind.THREAD_POOL), "submit"), call)


@special(Kind.TASK, "__await__")
def _await(m: Machine, task: Obj, call: Invocation) -> Value:
    return pools.collect(m, task)


@function(Meaning.GATHER)
def _gather(m: Machine, call: Invocation) -> Value:
    results = m.new(Kind.LIST)
    for awaited in call.args:
        append(m, results, pools.answer_of(m, awaited), () if call.open else None)
    return results
