"""Analyses every program that matters, and asks the rules about each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from ..analysis import interpreter
from ..analysis.events import Launch
from ..analysis.import_graph import ImportGraph
from ..analysis.project import Project, Unit
from ..analysis.timeline import Timeline
from ..outcome import InternalError
from ..rules import RULES
from ..rules.catalogue import Fault, Rule
from ..source.file import UnreadableError
from .callers import LibraryEntry
from .programs import Programs, is_script

Progress = Callable[[int, int], None]

_STEPS_FOR_RUN = 3_000_000
_LEAST_BUDGET, _MOST_BUDGET = 25_000, 200_000
"""Each program gets its share of the run's steps, within these bounds."""
_STEPS_FOR_TESTS = 5_000
"""For each file. Its tests mostly run one training loop again and again."""


@dataclass(frozen=True)
class Analysis:
    """What is kept of one program's run."""

    path: Path
    timeline: Timeline | None
    """None if the program starts no process."""
    faults: list[tuple[Rule, Fault]]
    launches: set[tuple[Path, int]]
    reached: set[tuple[Path, int]]
    """The functions that ran, each by the offset of its name."""
    steps: int
    cut_short: bool
    inputs: dict[Path, bytes | None]
    """The files that it depends on. None stands for one that could not be read."""


@dataclass(frozen=True)
class Survey:
    project: Project
    graph: ImportGraph
    analyses: list[Analysis]


def survey(project: Project, progress: Progress | None = None) -> Survey:
    graph = ImportGraph(project)
    programs = Programs(project, graph)
    scripts, entries = programs.scripts(), programs.library_entries()
    starts = [*((path, None) for path in scripts), *((entry.path, entry) for entry in entries)]
    share = _STEPS_FOR_RUN // max(len(programs.possible_scripts) + len(entries), 1)
    budget = min(max(share, _LEAST_BUDGET), _MOST_BUDGET)
    analyses: list[Analysis] = []
    reached: set[tuple[Path, int]] = set()
    tested: Counter[Path] = Counter()
    for done, (path, entry) in enumerate(starts):
        if progress is not None:
            progress(done, len(starts))
        if entry is not None and (path, entry.function.start) in reached:
            continue
        is_test = entry is not None and programs.only_tests_launcher(entry)
        if is_test and tested[path] > _STEPS_FOR_TESTS:
            continue
        with blaming(path):
            unit = project.unit(path)
            if unit is not None and (entry is not None or is_script(unit)):
                analyses.append(_analysed(project, unit, entry, budget))
                reached |= analyses[-1].reached
                tested[path] += is_test * analyses[-1].steps
    return Survey(project, graph, analyses)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InternalError:
        raise
    except Exception as error:
        raise InternalError(path) from error


def _analysed(project: Project, unit: Unit, entry: LibraryEntry | None, budget: int) -> Analysis:
    cache = cast("dict[object, Analysis]", project.workspace.cache.setdefault(Analysis, {}))
    key = (
        unit.path,
        entry and (entry.owner, entry.function.name),
        project.settings,
        budget,
        len(project.workspace.files),
    )
    known = cache.get(key)
    if known is not None and all(
        _contents(project, path) == data for path, data in known.inputs.items()
    ):
        for path in known.inputs:
            project.unit(path)
        return known
    project.asked = {unit.path}
    if entry is None:
        timeline = interpreter.run_script(project, unit, budget)
    else:
        timeline = interpreter.run_function(project, unit, entry.owner, entry.function.name, budget)
    sites = [launch.handle.site for launch in timeline.all(Launch)]
    faults = _faults(timeline)
    cache[key] = Analysis(
        unit.path,
        timeline if sites or faults else None,
        faults,
        {(site.unit.path, site.node.start) for site in sites},
        {(f.unit.path, f.function.code.start) for f in timeline.frames if f.function},
        timeline.steps,
        timeline.cut_short,
        {path: _contents(project, path) for path in project.asked},
    )
    return cache[key]


def _contents(project: Project, path: Path) -> bytes | None:
    try:
        return project.workspace.read(path)
    except UnreadableError:
        return None


def _faults(timeline: Timeline) -> list[tuple[Rule, Fault]]:
    found = [
        (rule, fault)
        for rule in RULES.values()
        for fault in (rule.check(timeline) if rule.check else ())
        # What was skipped may have held the lock, the seed or the copy that makes it right.
        if not timeline.is_skimmed(fault.at)
    ]
    hidden = {
        (code, thing)
        for rule, fault in found
        if not fault.near_miss
        for code in rule.hides
        for thing in fault.about
    }
    return [
        (rule, fault)
        for rule, fault in found
        if not any((rule.code, thing) in hidden for thing in fault.about)
    ]
