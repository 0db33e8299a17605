"""An edit to a function affects all of its callers, also those that the analysis never ran."""

from __future__ import annotations

from collections import defaultdict

from ..index.modules import TOP_LEVEL, CodeId, Unit
from ..syntax import nodes as ir
from ..timeline.frames import Frame, Site
from ..timeline.values import VAGUE, External, Value, objects
from .evidence import Evidence
from .plan import position


def unseen_use(evidence: Evidence, frame: Frame, name: str) -> str:
    """Where code that never ran with the frame's code uses a name from the frame's file."""
    index, home = evidence.index, frame.unit.path
    own = evidence.runs_of(frame)
    for path in sorted(index.graph.reaching([home])):
        unit = index.modules.unit(path) if index.modules.outline(path).mentions(name) else None
        for code, use in evidence.once(_uses, unit).get(name, ()) if unit else ():
            runs = evidence.runs_of_code(code, beside=frame.code_id)
            if unit and not (runs and _is_accounted_for(use, runs, own)):
                return position(unit, use)
    return ""


def _is_accounted_for(use: ir.Node, runs: list[Frame], own: list[Frame]) -> bool:
    """A call has to have been run, and a library that gets the function to have been followed."""
    calls = [each for run in runs for each in run.calls]
    if isinstance(use, ir.Call):
        return any(call is use for call, _, _ in calls)
    followed = {site.node for run in own for site in _origins(run)}
    return not any(
        isinstance(callee, External) and objects(result, *VAGUE) and call not in followed
        for call, callee, result in calls
        if any(each.value is use for each in call.args) and not _only_looks(callee)
    )


def _only_looks(callee: Value) -> bool:
    return isinstance(callee, External) and callee.name.startswith("builtins.")


def _origins(run: Frame) -> list[Site]:
    begin = run.scope.process.begin
    return [*(run.call.stack() if run.call else ()), *([begin.site] if begin else ())]


def _uses(unit: Unit) -> dict[str, list[tuple[CodeId, ir.Node]]]:
    """Each call of each name and each other mention of it, with the code that it is in."""
    top = list(ir.walk(unit.module.body))
    originals: dict[str | None, set[str]] = defaultdict(set)
    for node in top:
        for alias in node.aliases if isinstance(node, ir.ImportFrom) else ():
            originals[alias.asname].add(alias.name)
    bodies: list[tuple[int, ir.Node | ir.Block]] = [(TOP_LEVEL, unit.module.body)]
    bodies += [(each.start, each.body) for each in top if isinstance(each, ir.Code)]
    found: dict[str, list[tuple[CodeId, ir.Node]]] = defaultdict(list)
    for offset, body in bodies:
        nodes = sorted(ir.walk(body, into_functions=False), key=lambda each: each.start)
        calls = {each.func: each for each in nodes if isinstance(each, ir.Call)}
        for node in nodes:
            if isinstance(node, ir.Name | ir.Attribute):
                names = {node.id, *originals[node.id]} if isinstance(node, ir.Name) else {node.name}
                for name in names:
                    found[name].append((CodeId(unit.path, offset), calls.get(node, node)))
    return found
