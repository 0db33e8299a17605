"""A script with no main guard works only with fork, and may come to the edited launch unseen."""

from __future__ import annotations

import re
from itertools import chain
from pathlib import Path

from ...index.entry_points import has_main_guard
from ...index.import_graph import COMPUTED_IMPORT
from ...index.modules import TOP_LEVEL, CodeId, is_test_file
from ...index.project import Index
from ...syntax import nodes as ir
from ...timeline.events import Launch, LibraryCall, PossibleLaunch
from ...timeline.frames import Frame, Site
from ...timeline.timeline import Timeline
from ...timeline.values import VAGUE, Kind, objects
from ..evidence import Evidence
from ..plan import Plan, place_in, where
from .switching import anchor_of

_MEMBER = re.compile(r"\.(?!__dict__)")
_NO_SCRIPTS = ("__init__.py", "conf.py", "conftest.py", "setup.py")


def check(evidence: Evidence, plan: Plan, anchor: Site) -> None:
    index, home = evidence.index, anchor.unit.path
    scripts = evidence.once(_unguarded_scripts, index)
    for timeline in evidence.scripts_running(CodeId(home, TOP_LEVEL), scripts):
        is_seen = any(anchor_of(each).node is anchor.node for each in timeline.all(Launch))
        if not is_seen and (site := _way_to(timeline, anchor)):
            plan.doubt(f"{where(site.stack()[0])} may start these workers, and has no main guard")
    named = re.compile(rf"""["'.]{re.escape(home.parent.name)}[."']""")
    for path, start in evidence.once(_computed_imports, evidence):
        code = index.modules.outline(path).code
        if home.parent != index.workspace.root and named.search(code):
            place = place_in(path, code, start)
            plan.doubt(f"{place} may import {home.name}, and has no main guard")


def _computed_imports(evidence: Evidence) -> list[tuple[Path, int]]:
    """The first in each unguarded script that has one."""
    index = evidence.index
    return [
        (path, found.start())
        for path in sorted(evidence.once(_unguarded_scripts, index))
        if (found := re.search(COMPUTED_IMPORT, index.modules.outline(path).code))
    ]


def _unguarded_scripts(index: Index) -> set[Path]:
    return {
        path
        for path in index.workspace.files
        if path.suffix == ".py" and path.name not in _NO_SCRIPTS and not is_test_file(path)
        if not has_main_guard(index.modules.outline(path).code) and not index.graph.importers(path)
    }


def _way_to(timeline: Timeline, anchor: Site) -> Site | None:
    """Where it makes the launcher, or may call a function that does."""
    made = [
        each.site for each in timeline.main.all(PossibleLaunch) if each.site.node is anchor.node
    ]
    callers = {each.frame.function.code.name for each in anchor.stack() if each.frame.function}
    if made or not callers:
        return next(iter(made), None)
    frames = timeline.frames_of(timeline.main)
    namesakes = (
        Site(frame, None, call)
        for frame in frames
        for call, callee, _ in frame.calls
        if isinstance(call.func, ir.Attribute) and call.func.name in callers
        if objects(callee, *VAGUE)
    )
    nameless = (each.site for each in timeline.main.all(LibraryCall) if not each.name)
    return next(chain(namesakes, nameless if any(map(_looks_up_names, frames)) else ()), None)


def _looks_up_names(frame: Frame) -> bool:
    """Whether it has one of the project's modules in hand, as `getattr` needs, or its globals."""
    calls = frame.library_calls.values()
    return any(name in ("builtins.globals", "builtins.eval") for name in calls) or any(
        objects(value, Kind.MODULE) and not _MEMBER.match(frame.unit.source.code, node.end)
        for node, value in frame.seen
    )
