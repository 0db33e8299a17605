"""A watched run in the form of `--show-processes` and `--diagram`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...diagnostics.outcome import Activity, ProcessTrace, ProgramTrace
from .findings import step_of
from .hang import is_helper, title
from .processes import Process, Processes, Use
from .ranks import read_rank

_USES = {
    "autograd": "runs autograd",
    "cuda": "uses CUDA",
    "cuda-query": "asks CUDA for its devices",
    "shared-step": "steps shared parameters",
}


def program_trace(processes: Processes) -> ProgramTrace:
    sources = processes.sources
    shown = {each for each in processes.all if each.observer and not is_helper(each)}
    for process in reversed(processes.all):
        if process in shown and process.parent:
            shown.add(process.parent)
    deeds: dict[Process, list[tuple[Use, str, tuple[int, ...]]]] = defaultdict(list)
    for process in shown:
        deeds[process] += [(use, _USES[kind], ()) for kind, use in process.uses.items()]
        if process.fork and process.parent:
            fork = Use(process.parent, process.fork.stack, process.fork.time)
            deeds[process.parent].append(
                (fork, f"forks process {process.number}", (process.number,))
            )
        if process.stuck_in_openmp:
            stuck = Use(process, process.stuck_in_openmp, float("inf"))
            deeds[process].append((stuck, "waits for OpenMP's threads", ()))
    for member in processes.memberships:
        process, time = member.process, member.joining.time
        deeds[process].append((member.joining, "joins the process group", ()))
        calls = (call for group in read_rank(member).groups.values() for call in group.values())
        for stack, name in dict.fromkeys((call.stack, call.name) for call in calls):
            deeds[process].append((Use(process, stack, time), f"communicates in {name}", ()))

    def activities(process: Process) -> Iterator[Activity]:
        for use, what, started in sorted(deeds[process], key=lambda deed: deed[0].time):
            # A launcher's own doings have no line of the user's.
            for call in step_of(use, "", "", sources).calls[-1:] * bool(sources.own(use.stack)):
                yield Activity(call, what, started)

    traces = tuple(
        ProcessTrace(
            each.number,
            each.parent.number if each.parent else None,
            title(each, sources),
            tuple(dict.fromkeys(activities(each))),
        )
        for each in processes.all
        if each in shown
    )
    scripts = (Path(word) for word in processes.all[0].command if word.endswith(".py"))
    return ProgramTrace(next(scripts, Path(processes.all[0].command[0])), None, traces)
