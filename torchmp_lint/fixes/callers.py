"""An edit to a function affects all of its callers, also those that the analysis never ran."""

from __future__ import annotations

from collections.abc import Iterator

from ..index.modules import TOP_LEVEL, CodeId, Unit
from ..syntax import nodes as ir
from ..timeline.frames import Frame
from .evidence import Evidence
from .plan import position


def unseen_use(evidence: Evidence, frame: Frame, name: str) -> str:
    """Where code that never ran with the frame's code uses a name from the frame's file."""
    index, home = evidence.index, frame.unit.path
    runs: dict[CodeId, list[Frame]] = {}
    for timeline in evidence.timelines_running(frame.code_id):
        for run in timeline.frames:
            runs.setdefault(run.code_id, []).append(run)
    for path in sorted(index.graph.reaching([home])):
        unit = index.modules.unit(path) if index.modules.outline(path).mentions(name) else None
        for code, use in _uses(unit, name) if unit else ():
            was_run = code in runs and (
                not isinstance(use, ir.Call)
                or any(call is use for run in runs[code] for call, _, _ in run.calls)
            )
            if unit and not was_run:
                return position(unit, use)
    return ""


def _uses(unit: Unit, name: str) -> Iterator[tuple[CodeId, ir.Node]]:
    """Each call of the name and each other mention of it, with the code that it is in."""
    top = list(ir.walk(unit.module.body))
    imported = (each for node in top if isinstance(node, ir.ImportFrom) for each in node.aliases)
    spellings = {name, *(each.asname for each in imported if each.name == name)}
    bodies: list[tuple[int, ir.Node | ir.Block]] = [(TOP_LEVEL, unit.module.body)]
    bodies += [(each.start, each.body) for each in top if isinstance(each, ir.Code)]
    for offset, body in bodies:
        nodes = sorted(ir.walk(body, into_functions=False), key=lambda each: each.start)
        calls = {each.func: each for each in nodes if isinstance(each, ir.Call)}
        for node in nodes:
            if (isinstance(node, ir.Name) and node.id in spellings) or (
                isinstance(node, ir.Attribute) and node.name == name
            ):
                yield CodeId(unit.path, offset), calls.get(node, node)
