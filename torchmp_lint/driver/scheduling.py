"""Analyses every program that matters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..index.entry_points import EntryPoints
from ..index.modules import CodeId
from ..index.project import Index
from .analyser import Analyser
from .results import Result

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Survey:
    analyser: Analyser
    results: list[Result]

    @property
    def index(self) -> Index:
        return self.analyser.index


def survey(analyser: Analyser, progress: Progress | None = None) -> Survey:
    entry_points = EntryPoints(analyser.index)
    programs = [*entry_points.scripts(), *entry_points.services(), *entry_points.functions()]
    results: list[Result] = []
    reached: set[CodeId] = set()
    for done, program in enumerate(programs):
        if progress is not None:
            progress(done, len(programs))
        # A function that has run with real arguments gains nothing from unknown ones.
        is_function = program.function is not None and program.service is None
        if is_function and (program.path, program.offset) in reached:
            continue
        if (result := analyser.result(program)) is not None:
            results.append(result)
            reached |= result.reached
    return Survey(analyser, results)
