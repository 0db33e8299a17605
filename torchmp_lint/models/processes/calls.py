"""Launchers that call their target once in each worker, as `mp.spawn` does."""

from __future__ import annotations

from ...interpreter.invocation import Invocation, mismatch
from ...interpreter.machine import Machine
from ...interpreter.ranking import known_by_rank
from ...settings.launchers import Form
from ...timeline.events import WaitFor
from ...timeline.ranks import RANK
from ...timeline.values import Const, Flag, Kind, Value, known
from ..registry import function
from . import launching
from .arguments import Arguments


@function(Form.CALL)
def _launch(m: Machine, call: Invocation) -> Value:
    given = Arguments.of(m, call.name, call)
    launcher, handle = given.launcher, m.new(Kind.PROCESS, call.name)
    target = given.get(launcher.target) or m.unknown()
    args, kwargs = given.get(launcher.args), given.get(launcher.kwargs)
    count = given.count(m) if launcher.workers else 1
    if launcher.serial and count == 1:
        planned = launching.arguments(m, args, kwargs)
        m.invoke(target, planned.with_args([Const(0)] * launcher.rank + planned.args))
        return m.data()
    started = launching.launch(m, given, handle, count)
    values = [each for each in (target, args, kwargs) if each is not None]
    sent = launching.send_arguments(m, started, values, launching.cargo_of(call), m.site)
    process = launching.child(m, started, started, count)
    process.payload = sent
    planned = launching.arguments(m, args, kwargs)
    if launcher.rank:
        # A count that is one by default is there to be raised.
        is_open = count == 1 and isinstance(given.get(launcher.workers), Flag)
        planned.args.insert(0, known_by_rank(m, RANK) if is_open else launching.rank(m, process))
    started.lacks_comma = launching.not_a_sequence(args)
    started.bad_call = (
        "`args` is one value, not a tuple" if started.lacks_comma else mismatch(target, planned)
    )
    launching.run(m, process, lambda: launching.call_target(m, target, planned))
    if known(given.get(launcher.join)) is not False:
        launching.join(m, [process], WaitFor.EXIT)
    return handle
