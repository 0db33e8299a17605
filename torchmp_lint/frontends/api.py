"""The functions that `torchmp_lint` exports."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..diagnostics.errors import UsageError
from ..diagnostics.report import Report
from ..driver.projects import find_projects
from ..driver.resources import Resources
from ..driver.run import Run
from ..settings.paths import absolute
from ..settings.validation import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Cache = bool | str | os.PathLike[str]


def check(
    paths: Paths,
    *,
    isolated: bool = False,
    jobs: int = 1,
    cache: Cache = False,
    **options: Unpack[Options],
) -> Report:
    """Find the faults in files and folders, as the command does.

    Settings come from the nearest pyproject.toml unless `isolated`, and `options` override them.
    `jobs` processes share the work. `cache` is a folder for the cache, or True for the command's.
    Raises UsageError for a missing path or a bad setting.
    """
    return _run(paths, isolated, jobs, cache, options).check()


def fix(
    paths: Paths,
    *,
    write: bool = True,
    isolated: bool = False,
    jobs: int = 1,
    cache: Cache = False,
    **options: Unpack[Options],
) -> Report:
    """Repair what can be repaired, and report the rest. Otherwise like `check`.

    With `write=False` the files stay as they are, and the report's `changes` hold the new text.
    Raises WriteError, with no file changed, if any change cannot be written.
    """
    report = _run(paths, isolated, jobs, cache, options).fix(for_disk=write)
    if write and report.changes:
        from ..source.writing import write_all

        write_all(report.changes)
    return report


def _run(paths: Paths, isolated: bool, jobs: int, cache: Cache, options: Options) -> Run:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not isinstance(jobs, int) or jobs < 1:
        raise UsageError(f"jobs: expected a whole number of 1 or more, not {jobs!r}")
    resources = Resources(jobs, cache if isinstance(cache, bool) else absolute(cache))
    return Run(find_projects(listed, options, isolated=isolated), resources=resources)
