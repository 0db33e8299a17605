"""The processes, what they do and the findings, as a Mermaid sequence diagram."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ...diagnostics.finding import Finding, Location
from ...diagnostics.outcome import Activity, ProcessTrace, ProgramTrace
from .escaping import printable
from .words import count, file_name, headline, row_name

# Mermaid refuses a text of more than 50,000 characters.
_MOST_CHARACTERS = 49_000
_LINE_WIDTH = 44
_MARK = "rect rgba(220, 50, 47, 0.2)"


def diagram(programs: Sequence[ProgramTrace], findings: Iterable[Finding]) -> str:
    """Programs with findings come first, since not all may fit."""
    marked: dict[ProgramTrace, list[Finding]] = defaultdict(list)
    for finding in findings:
        home = max(programs, key=lambda each: _share(each, finding), default=None)
        marked[home if home and _share(home, finding) else _own_program(finding)].append(finding)
    text, ordered = "sequenceDiagram\n", list(dict.fromkeys([*marked, *programs]))
    if not ordered:
        return text + "  participant p as no process launch found\n"
    for number, program in enumerate(ordered):
        for block in _Drawing(program, f"p{number}_", marked[program]).blocks():
            if len(text) + len(block) > _MOST_CHARACTERS:
                rest = count(len(ordered) - number, "program")
                first = ordered[0].processes[0].number
                return f"{text}  Note over p0_{first}: Cut short, with {rest} left to draw\n"
            text += block
    return text


def _share(program: ProgramTrace, finding: Finding) -> int:
    """How many steps of the finding's trace the program takes."""
    rows = {_row(each.at.location) for p in program.processes for each in p.activities}
    return sum(any(_row(call.location) in rows for call in s.calls) for s in finding.trace)


def _own_program(finding: Finding) -> ProgramTrace:
    """A finding that is in none of the programs is drawn from its trace."""
    steps: dict[int, list[Activity]] = {0: []}
    for step in finding.trace:
        steps.setdefault(step.process, []).append(Activity(step.calls[-1], step.note))
    processes = (ProcessTrace(n, 0 if n else None, "", tuple(steps[n])) for n in steps)
    return ProgramTrace(finding.location.path, None, tuple(processes))


def _row(at: Location) -> tuple[object, ...]:
    return at.path, at.cell, at.start.row


class _Drawing:
    """A child's activities follow its start. Only within one process is the order known."""

    def __init__(self, program: ProgramTrace, prefix: str, findings: list[Finding]) -> None:
        self._program, self._prefix, self._unmarked = program, prefix, list(findings)
        self._undrawn = {each.number: each for each in program.processes}

    def blocks(self) -> Iterator[str]:
        """Whole statements, so that the diagram may end after any."""
        root, function = self._program.processes[0], self._program.function
        entry = file_name(self._program.path) + (f", entered at {function}()" if function else "")
        yield self._participant(root, entry)
        yield from self._process(root)
        yield from self._marks(root, lambda _: True)

    def _participant(self, process: ProcessTrace, *above: str) -> str:
        del self._undrawn[process.number]
        label = _text(*above, f"process {process.number}", process.title)
        return f"  participant {self._prefix}{process.number} as {label}\n"

    def _process(self, process: ProcessTrace) -> Iterator[str]:
        name = f"{self._prefix}{process.number}"
        for activity in process.activities:
            at = activity.at
            text = _text(activity.what, f"{row_name(at.location)} {at.text}")
            children = [self._undrawn[n] for n in activity.starts if n in self._undrawn]
            if not children:
                yield f"  Note over {name}: {text}\n"
            for child in children:
                yield (
                    self._participant(child) + f"  {name}->>{self._prefix}{child.number}: {text}\n"
                )
            yield from self._marks(process, partial(_is_at, at.location))
            for child in children:
                yield from self._process(child)
        for child in [each for each in self._undrawn.values() if each.parent == process.number]:
            yield self._participant(child) + f"  {name}->>{self._prefix}{child.number}: starts\n"
            yield from self._process(child)
        yield from self._marks(process, lambda finding: _actor(finding) == process.number)

    def _marks(self, process: ProcessTrace, is_here: Callable[[Finding], bool]) -> Iterator[str]:
        for finding in list(filter(is_here, self._unmarked)):
            self._unmarked.remove(finding)
            text = _text(f"{finding.code} at {row_name(finding.location)}", headline(finding))
            yield f"  {_MARK}\n    Note over {self._prefix}{process.number}: {text}\n  end\n"


def _is_at(at: Location, finding: Finding) -> bool:
    return _row(finding.location) == _row(at)


def _actor(finding: Finding) -> int | None:
    """The process that runs the finding's own line."""
    own = (s for s in finding.trace if any(c.location == finding.location for c in s.calls))
    return next((step.process for step in own), None)


def _text(*paragraphs: str) -> str:
    """All but plain characters become entity codes, so that none is read as Mermaid or as HTML."""
    lines = (line for each in paragraphs for line in textwrap.wrap(printable(each), _LINE_WIDTH))
    return "<br/>".join(re.sub(r"[^\w .,()/=']", lambda c: f"#{ord(c[0])};", x) for x in lines)
