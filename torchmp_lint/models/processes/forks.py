"""`os.fork`, whose child goes on in the code of its parent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ...interpreter.heap import contents, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...settings.launchers import Form
from ...timeline.events import Launch, WaitFor
from ...timeline.facts import ProcessState
from ...timeline.frames import Frame
from ...timeline.path_conditions import Condition
from ...timeline.values import Value
from ..registry import function
from ..tables.calls import Meaning
from . import launching
from .arguments import Arguments

_IN_CHILD = {("", None, False), ("==", 0, True), (">", 0, False)}


@dataclass
class _Records:
    forks: dict[object, Launch] = field(default_factory=dict)
    """By the process id that the call returned."""


@function(Form.FORK)
def _fork(m: Machine, call: Invocation) -> Value:
    pid = m.data()
    m.notes(_Records).forks[pid] = launching.launch(m, Arguments.of(m, call.name, call), pid, 1)
    return pid


@function(Meaning.AT_FORK)
def _register_at_fork(m: Machine, call: Invocation) -> None:
    if (hook := call.get(None, "after_in_child")) is not None:
        earlier = contents(m, m.setting(ProcessState.AFTER_FORK))
        m.configure(ProcessState.AFTER_FORK, sequence(m, [*earlier, hook]))


def run_if_forked(m: Machine, predicates: Condition, arm: Callable[[], object]) -> bool:
    forks = m.notes(_Records).forks
    for subject, *test in predicates:
        if subject in forks and tuple(test) in _IN_CHILD:
            process = launching.child(m, forks[subject], forks[subject])
            frame = m.here.frame

            def body(frame: Frame = frame) -> None:
                m.here.frame = Frame(frame.unit, frame.scope, None, frame.function, frame.receiver)
                m.here.frame.seen, m.here.path = frame.seen, m.here.path | predicates
                arm()

            launching.run(m, process, body)
            return True
    return False


@function(Meaning.WAIT_FOR_FORK)
def _wait_for_fork(m: Machine, call: Invocation) -> Value:
    launching.join(
        m, [each for each in m.here.process.children if each.form is Form.FORK], WaitFor.COMPLETION
    )
    return m.data()
