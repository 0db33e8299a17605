"""A script with no main guard works only with fork, and may come to the edited launch unseen."""

from __future__ import annotations

import re
from pathlib import Path

from ...index.entry_points import has_main_guard
from ...index.modules import TOP_LEVEL, CodeId
from ...index.project import Index
from ...syntax import nodes as ir
from ...timeline.events import Launch, LibraryCall, PossibleLaunch
from ...timeline.frames import Site
from ...timeline.timeline import Timeline
from ...timeline.values import VAGUE, objects
from ..evidence import Evidence
from ..plan import Plan, place_in, where
from .switching import anchor_of

_COMPUTED_IMPORT = re.compile(r"""(?:import_module|__import__)\((?!["'][\w.]+["'][,)])""")


def check(evidence: Evidence, plan: Plan, anchor: Site) -> None:
    index, home = evidence.index, anchor.unit.path
    scripts = evidence.once(_unguarded_scripts, index)
    for timeline in evidence.scripts_running(CodeId(home, TOP_LEVEL), scripts):
        is_seen = any(anchor_of(each).node is anchor.node for each in timeline.all(Launch))
        if not is_seen and (site := _way_to(timeline, anchor)):
            plan.doubt(f"{where(site.stack()[0])} may start these workers, and has no main guard")
    named = re.compile(rf"""["'.]{re.escape(home.parent.name)}[."']""")
    for path in sorted(scripts):
        code = index.modules.outline(path).code
        if (found := _COMPUTED_IMPORT.search(code)) and named.search(code):
            place = place_in(path, code, found.start())
            plan.doubt(f"{place} may import {home.name}, and has no main guard")


def _unguarded_scripts(index: Index) -> set[Path]:
    files = (each for each in index.workspace.files if each.suffix == ".py")
    return {
        path
        for path in files
        if not has_main_guard(index.modules.outline(path).code)
        and path.name != "__init__.py"
        and not index.graph.importers(path)
    }


def _way_to(timeline: Timeline, anchor: Site) -> Site | None:
    """Where it makes the launcher, or calls something unknown that may."""
    main = timeline.main
    for made in (each for each in main.all(PossibleLaunch) if each.site.node is anchor.node):
        return made.site
    callers = {each.frame.function.code.name for each in anchor.stack() if each.frame.function}
    for frame in timeline.frames_of(main) if callers else ():
        for call, callee, _ in frame.calls:
            is_namesake = isinstance(call.func, ir.Attribute) and call.func.name in callers
            if is_namesake and objects(callee, *VAGUE):
                return Site(frame, None, call)
    return next((each.site for each in main.all(LibraryCall) if callers and not each.name), None)
