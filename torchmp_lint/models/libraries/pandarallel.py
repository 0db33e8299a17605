"""The methods that pandarallel adds to pandas' tables."""

from __future__ import annotations

from ...interpreter.heap import many
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Obstacle, Opaque, PossibleLaunch
from ...timeline.facts import LibraryGlobal
from ...timeline.values import SEQUENCES, TRUE, External, Method, Obj, Value, objects
from ..processes import launching, pools
from ..processes.arguments import Arguments
from ..registry import ANY_MAKER, function, member
from ..tables.calls import Meaning
from ..tables.library_launchers import PANDARALLEL

_ROWS = {row.name: row for row in PANDARALLEL}
_OF_PANDAS = ("func", "args", "axis", "raw", "result_type", "convert_dtype", "na_action")
"""Any other keyword is for the function."""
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
    if target is None or objects(target, *SEQUENCES):
        return None
    if m.setting(_IS_SET_UP) is None:
        m.emit(PossibleLaunch(Obstacle.NO_MODEL))
        return None
    keywords = {name: value for name, value in call.kwargs.items() if name not in _OF_PANDAS}
    extra = launching.arguments(m, call.get(None, "args"), None)
    bound = m.invoke(External("functools.partial"), Invocation([target], keywords))
    columns = [many(m, each) for each in (m.data(), *extra.args)]
    task = Invocation([bound, m.call(External("builtins.zip"), *columns)], open=True)
    m.call_method(m.invoke(Method(pools.opened(m, given), "starmap"), task), "result")
    return m.data()
