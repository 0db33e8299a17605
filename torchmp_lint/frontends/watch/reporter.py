"""Prints what a watched run showed: at a hang, and at its end."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from ...diagnostics.finding import Evidence, Finding, Location, file_order
from ...diagnostics.report import Report
from ...driver.projects import find_projects
from ..arguments import options_of
from ..output.destination import destination, write_diagram
from ..output.printer import TEXT_FORMATS, Printer
from ..output.terminal import Line, Terminal
from ..output.words import count
from .confirming import Code, places
from .findings import fork_findings, overlap_finding
from .hang import Hang, ending, is_helper
from .mismatches import mismatch
from .processes import Process, Processes
from .ranks import jobs
from .traces import program_trace

_NEEDS = "The observer needs Python 3.8 or later, and PYTHONPATH, which -I, -E and -S turn off."


class Reporter:
    def __init__(self, arguments: Namespace, err: Terminal) -> None:
        """A wrong setting, or a file that cannot be written, is refused before the job starts."""
        self.is_interrupted = False
        self._arguments, self._err = arguments, err
        self._is_text = arguments.output_format in TEXT_FORMATS
        self._find = partial(
            find_projects, options=options_of(arguments), isolated=arguments.isolated
        )
        self.project = self._find(["."])[0]
        """That of the working directory."""
        self._judged: dict[tuple[str, Location], Finding | None] = {}
        self._printed: set[Finding] = set()
        self._last_hang: list[Line] = []
        for file in (arguments.output_file, arguments.diagram):
            with destination(file, err):
                pass

    @property
    def fails(self) -> bool:
        return any(self._judged.values())

    def hang(self, hang: Hang, processes: Processes, heading: str, next_step: str) -> None:
        if hang.tree == self._last_hang and not self._arguments.kill_on_hang:
            return  # A program that pauses in one place again and again is told of it once.
        self._last_hang = hang.tree
        self._prose([[], [("torchmp-lint: " + heading, "bold")], *hang.tree, []])
        code = self._judge(processes, hang.places)
        report = self._report(processes)
        self._findings(report, is_last=False)
        causes = hang.causes(report.findings, code.at(hang.places, self.project) if code else ())
        self._prose([("Likely cause:", "bold"), " ", cause] for cause in causes)
        unknown = "No known cause: the stacks above say where each process is."
        self._prose([line] for line in (unknown * (not causes), next_step) if line)

    def finish(self, processes: Processes, status: int) -> None:
        self._judge(processes, ())
        report = self._report(processes)
        if self._arguments.show_processes:
            with self._prose_terminal() as terminal:
                Printer(report, [self.project], "full").processes(terminal)
        self._findings(report, is_last=True)
        if not self._arguments.quiet:
            self._prose(_summary(processes, report.findings, status))

    def _judge(self, processes: Processes, stuck_at: Sequence[Location]) -> Code | None:
        sources = processes.sources
        observed = [
            *fork_findings(processes),
            *(overlap_finding(overlap, sources) for overlap in processes.overlaps),
            *(mismatch(job, sources, self.is_interrupted) for job in jobs(processes.memberships)),
        ]
        new = {(f.code, f.location): f for f in reversed(observed) if f}
        new = {key: finding for key, finding in new.items() if key not in self._judged}
        if not new and not stuck_at:
            return None
        code = Code(self._find, [*stuck_at, *(at for f in new.values() for at in places(f.trace))])
        self._judged |= {key: code.judged(finding, self.project) for key, finding in new.items()}
        return code

    def _report(self, processes: Processes) -> Report:
        findings = tuple(sorted(set(filter(None, self._judged.values())), key=file_order))
        traced = self._arguments.diagram or self._arguments.show_processes
        traces = (program_trace(processes),) if traced else ()
        return Report(findings, (), (), (), 0, 0, (), traces)

    def _findings(self, report: Report, is_last: bool) -> None:
        """Text goes on from where it was. Any other format is one document, so it is rewritten."""
        arguments = self._arguments
        if arguments.diagram:
            write_diagram(arguments.diagram, report)
        if self._is_text:
            fresh = tuple(each for each in report.findings if each not in self._printed)
            self._printed.update(fresh)
            report = Report(fresh, (), (), (), 0, 0, (), ())
        if self._is_text or is_last or arguments.output_file:
            with destination(arguments.output_file, self._err, append=self._is_text) as terminal:
                Printer(report, [self.project], arguments.output_format).findings(terminal)

    def _prose(self, lines: Iterable[Line]) -> None:
        with self._prose_terminal() as terminal:
            terminal.lines(lines)

    def _prose_terminal(self) -> AbstractContextManager[Terminal]:
        file = self._arguments.output_file if self._is_text else None
        return destination(file, self._err, append=True)


def _summary(processes: Processes, findings: Sequence[Finding], status: int) -> Iterator[Line]:
    watched = sum(1 for each in processes.all if each.observer and not is_helper(each))
    confirmed = sum(each.evidence is Evidence.CONFIRMED for each in findings)
    verdict = count(len(findings), "finding") if findings else "no findings"
    verdict += f" ({confirmed} also found without --run)" * bool(confirmed)
    outcome = f" The command {ending(status)}." * bool(status)
    yield [(f"Watched {count(watched, 'Python process')}: {verdict}.{outcome}", "bold")]
    warnings = [f"the observer failed in {fault}" for fault in dict.fromkeys(processes.faults)]
    if unseen := [each for each in processes.all if _is_unobserved_python(each)]:
        warnings.append(f"{count(len(unseen), 'Python process')} ran unobserved. {_NEEDS}")
    elif not watched:
        warnings.append(f"no Python process was observed. {_NEEDS}")
    for text in warnings:
        yield [("warning:", "bold yellow"), " ", text]


def _is_unobserved_python(process: Process) -> bool:
    """One that was still starting when it ended does not count."""
    is_python = any(Path(word).name.startswith("python") for word in process.command[:1])
    return is_python and process.observer is None and process.cpu_seconds > 0.5
