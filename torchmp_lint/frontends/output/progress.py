"""A progress bar for runs that take a while."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .terminal import Terminal

if TYPE_CHECKING:
    from rich.progress import Progress


@contextmanager
def progress_bar(
    terminal: Terminal, delay: float = 2.0
) -> Iterator[Callable[[int, int], None] | None]:
    """Yields what to tell the work done and the work in all; None where no bar would be seen."""
    if not terminal.interactive:
        yield None
        return
    import threading

    bar = _Bar(terminal)
    timer = threading.Timer(delay, bar.show)
    timer.start()
    try:
        yield bar.update
    finally:
        timer.cancel()
        timer.join()
        bar.hide()


class _Bar:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._shown: Progress | None = None
        self._state = (0, 0)

    def show(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(file=self._terminal.stream, no_color=not self._terminal.colour)
        shown = Progress(
            console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        shown.add_task("Checking", total=None)
        self._shown = shown
        self.update(*self._state)
        shown.start()

    def update(self, done: int, total: int) -> None:
        self._state = (done, total)
        if self._shown is not None and total:
            self._shown.update(self._shown.task_ids[0], completed=done, total=total)

    def hide(self) -> None:
        if self._shown is not None:
            self._shown.stop()
