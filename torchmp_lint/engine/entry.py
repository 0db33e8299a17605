"""The way into the engine. The analysis takes long to import, so it waits behind the gate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ..outcome import InternalError, Outcome
from ..settings import Settings
from ..shortcuts import Shortcut
from ..source.workspace import Workspace
from . import gate

if TYPE_CHECKING:
    from .findings import Wanted
    from .fixing import Veto
    from .surveying import Progress


def check(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted = lambda *_: True,
    plan_fixes: bool = True,
    stories: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    def work(workspace: Workspace) -> Outcome:
        from .checking import check

        return check(workspace, settings, wanted, plan_fixes, stories, progress)

    return _gated(workspace, work)


def fix(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted = lambda *_: True,
    veto: Veto = lambda _: None,
    stories: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    def work(workspace: Workspace) -> Outcome:
        from .fixing import fix

        return fix(
            workspace, settings, wanted=wanted, veto=veto, stories=stories, progress=progress
        )

    return _gated(workspace, work)


def _gated(workspace: Workspace, work: Callable[[Workspace], Outcome]) -> Outcome:
    if gate.is_idle(workspace):
        return Outcome()
    from ..lowering import LateParseError
    from . import deep_stack

    try:
        return deep_stack.run(lambda: work(workspace))
    except (LateParseError, InternalError) as error:
        if not isinstance(error.__cause__ or error, LateParseError):
            raise
    # libcst rejects a little that Python accepts, and then the whole file counts as unreadable.
    eager = replace(workspace, shortcuts=workspace.shortcuts & ~Shortcut.LAZY_BODIES, cache={})
    return deep_stack.run(lambda: work(eager))
