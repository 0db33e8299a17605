"""Writes styled lines: in colour on a terminal, plain anywhere else."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from ...diagnostics.errors import UsageError
from .escaping import line_start, printable

Line = Sequence[str | tuple[str, str]]
"""Pieces of text, each plain or paired with a style in rich's words."""


class Terminal:
    """A standard stream. Once its reader has gone, further output is dropped."""

    def __init__(self, stream: TextIO | None, name: str = "the report") -> None:
        """Python has None for a stream that was closed when it started."""
        self.name = name
        self.stream = stream = stream or open(os.devnull, encoding="utf-8")  # noqa: SIM115
        forced = os.environ.get("FORCE_COLOR", "") not in ("", "0")
        self.interactive = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.colour = not os.environ.get("NO_COLOR") and (forced or self.interactive)

    def lines(self, lines: Iterable[Line]) -> None:
        pieces = [piece for line in lines for piece in (*_safe(line), ("\n", ""))]
        self.text(_coloured(pieces) if self.colour and pieces else "".join(p[0] for p in pieces))

    def markdown(self, text: str) -> None:
        if self.colour and self.interactive:
            from rich.console import Console
            from rich.markdown import Markdown

            console = Console(file=self.stream)
            with console.capture() as capture:
                console.print(Markdown(text), width=min(console.width, 100))
            text = capture.get()
        self.text(text)

    def text(self, text: str) -> None:
        encoding = self.stream.encoding or "utf-8"
        with self._while_open():
            self.stream.write(text.encode(encoding, "backslashreplace").decode(encoding))

    def data(self, data: bytes) -> None:
        with self._while_open():
            self.stream.buffer.write(data)

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        try:
            yield
            self.stream.flush()
        except OSError as error:
            # Python flushes once more on exit, and would complain then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
            if not isinstance(error, BrokenPipeError):
                reason = (error.strerror or "it is closed").lower()
                raise UsageError(f"cannot write {self.name}: {reason}") from None


def _safe(line: Line) -> list[tuple[str, str]]:
    styled = [(piece, "") if isinstance(piece, str) else piece for piece in line]
    pieces = [(printable(text), style) for text, style in styled]
    whole = "".join(text for text, _ in pieces)
    # A command can also form across pieces; then the line does without its styles.
    safe = line_start(printable(whole))
    return pieces if safe == whole else [(safe, "")]


def _coloured(pieces: Iterable[tuple[str, str]]) -> str:
    from rich.color import ColorSystem
    from rich.style import Style

    return "".join(
        Style.parse(style).render(text, color_system=ColorSystem.STANDARD) if style else text
        for text, style in pieces
    )
