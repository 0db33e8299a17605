"""The way into the engine. The analysis takes long to import, so it waits behind the gate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ..diagnostics.finding import Fix
from ..diagnostics.outcome import InternalError, Outcome
from ..settings.schema import Settings
from ..settings.shortcuts import Shortcut
from ..source.workspace import Workspace
from .indexing import may_launch
from .resources import FRUGAL, Resources

if TYPE_CHECKING:
    from .findings import Wanted
    from .fixing import Veto
    from .scheduling import Progress


def check(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted = lambda *_: True,
    plan_fixes: bool = True,
    traces: bool = False,
    progress: Progress | None = None,
    resources: Resources = FRUGAL,
) -> Outcome:
    def work(workspace: Workspace) -> Outcome:
        from .checking import check

        return check(workspace, settings, wanted, plan_fixes, traces, progress, resources)

    return _gated(workspace, settings, work)


def fix(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted = lambda *_: True,
    veto: Veto = lambda _: None,
    only: Fix | None = None,
    traces: bool = False,
    progress: Progress | None = None,
    resources: Resources = FRUGAL,
) -> Outcome:
    def work(workspace: Workspace) -> Outcome:
        from .fixing import fix

        return fix(
            workspace,
            settings,
            wanted=wanted,
            veto=veto,
            only=only,
            traces=traces,
            progress=progress,
            resources=resources,
        )

    return _gated(workspace, settings, work)


def is_turned_away(workspace: Workspace, settings: Settings) -> bool:
    return Shortcut.GATE in workspace.shortcuts and not may_launch(workspace, settings)


def _gated(
    workspace: Workspace, settings: Settings, work: Callable[[Workspace], Outcome]
) -> Outcome:
    if is_turned_away(workspace, settings):
        return Outcome()
    from ..syntax import LateParseError
    from . import deep_stack

    try:
        return deep_stack.run(lambda: work(workspace))
    except (LateParseError, InternalError) as error:
        if not isinstance(error.__cause__ or error, LateParseError):
            raise
    # libcst rejects a little that Python accepts, and then the whole file counts as unreadable.
    eager = replace(workspace, shortcuts=workspace.shortcuts & ~Shortcut.LAZY_BODIES, cache={})
    return deep_stack.run(lambda: work(eager))
