"""Chooses the programs to run again, with the project's classes as the datasets that they lack."""

from __future__ import annotations

from dataclasses import replace

from ..diagnostics.outcome import Obstacle
from ..index.datasets import DatasetClasses, Guess
from ..index.entry_points import Program
from ..index.project import Index
from .results import Result


def with_guesses(index: Index, results: list[Result]) -> list[Program]:
    """A loader that no program has followed goes to the first one that starts its workers."""
    launches = (each for result in results for each in result.coverage.launches)
    settled = {at.location for at, obstacle in launches if obstacle in (None, Obstacle.TOO_LATE)}
    classes, programs = DatasetClasses(index), []
    for result in results:
        # A very large package is a library, whose datasets are its users'.
        loaders = [
            each
            for each in result.coverage.without_dataset
            if each not in settled and not index.sizes.imports_large(each.path)
        ]
        if loaders and (near := classes.near(result.program.path, result.inputs)):
            settled.update(loaders)
            guesses = tuple(Guess(each, near) for each in loaders)
            programs.append(replace(result.program, guesses=guesses))
    return programs
