"""The methods that pandarallel adds to pandas' tables."""

from __future__ import annotations

from ...interpreter.heap import many
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Opaque
from ...timeline.facts import LibraryGlobal
from ...timeline.values import SEQUENCES, TRUE, Method, Obj, Value, objects
from ..processes import pools
from ..processes.arguments import Arguments
from ..registry import ANY_MAKER, function, member
from ..tables.calls import Meaning
from ..tables.library_launchers import PANDARALLEL

_ROWS = {row.name: row for row in PANDARALLEL}
_IS_SET_UP = LibraryGlobal("pandarallel")


@function(Meaning.PANDARALLEL)
def _initialize(m: Machine, call: Invocation) -> None:
    m.emit(Opaque())
    m.configure(_IS_SET_UP, TRUE)


@member(ANY_MAKER, " ".join(_ROWS))
def _apply(m: Machine, table: Obj, call: Invocation) -> Value | None:
    given = Arguments.of(m, _ROWS[call.name].call, call)
    target = given.get(given.launcher.target)
    # `DataParallel` has a `parallel_apply` too, which is given a list of models.
    is_other = table.cls is not None or objects(target, *SEQUENCES)
    if target is None or is_other or m.setting(_IS_SET_UP) is None:
        return None
    task = Invocation([target, many(m, m.data())], open=True)
    m.call_method(m.invoke(Method(pools.opened(m, given), "map"), task), "result")
    return m.data()
