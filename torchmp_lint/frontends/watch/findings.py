"""The faults of forks and of shared steps that a run showed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...diagnostics.finding import Evidence, Finding, TraceStep
from ...rules import RULES
from ...rules.traces import EVERYWHERE, USE_SPAWN
from .processes import Fork, Overlap, Process, Processes, Use
from .stacks import Sources, passes_through

_ONE_THREAD = f"{USE_SPAWN}. To keep fork, call `torch.set_num_threads(1)` first in the worker."


def observed(
    code: str, message: str, at: TraceStep, trace: Sequence[TraceStep], bites: str, advice: str
) -> Finding:
    steps = tuple(step for step in trace if step.calls)
    location = (at if at.calls else steps[-1]).calls[-1].location
    name = RULES[code].name
    return Finding(code, name, message, location, steps, bites, advice, evidence=Evidence.OBSERVED)


def step_of(use: Use, role: str, note: str, sources: Sources) -> TraceStep:
    stack, fork = use.stack, use.process.fork
    # A forked child's stack begins with its parent's, which the step of the fork shows.
    if fork and (inherited := sources.own(fork.stack)):
        own = sources.own(stack)
        stack = own[len(inherited) :] if own[: len(inherited)] == inherited else stack
        stack = stack or use.stack
    return TraceStep(use.process.number, role, sources.calls(stack), note)


def fork_findings(processes: Processes) -> Iterator[Finding]:
    for child in processes.all:
        if child.fork and child.parent:
            yield from _of_fork(child, child.parent, child.fork, processes.sources)


def _of_fork(child: Process, parent: Process, fork: Fork, sources: Sources) -> Iterator[Finding]:
    def forked(note: str = "") -> TraceStep:
        return step_of(Use(parent, fork.stack), "fork", note, sources)

    def across(kind: str, before: str, after: str) -> list[TraceStep]:
        first = step_of(fork.inherited[kind], "parent", before, sources)
        return [first, forked(), step_of(child.uses[kind], "child", after, sources)]

    def place(trace: Sequence[TraceStep]) -> TraceStep:
        """The fork, or the child's line if a server forked, with none of the user's code."""
        return trace[-2] if sources.own(fork.stack) else trace[-1]

    if "autograd" in fork.inherited and "autograd" in child.uses:
        trace = across("autograd", "runs autograd", "raises, if a GPU is visible")
        yield observed(
            "TMP101",
            "this process was forked after autograd ran, and ran autograd itself",
            place(trace),
            trace,
            "wherever it forks, when a GPU is visible (even if training is on the CPU)",
            f"{USE_SPAWN}. To keep fork, run the earlier backward in a child of its own.",
        )
    if "cuda" in fork.inherited and "cuda" in child.uses:
        raised = "RuntimeError: Cannot re-initialize CUDA in forked subprocess"
        trace = across("cuda", "initialises CUDA", raised)
        yield observed(
            "TMP102",
            "this process was forked after CUDA was initialised, so its own use of CUDA raised",
            place(trace),
            trace,
            "wherever it forks, with a GPU",
            f"{USE_SPAWN}. To keep fork, touch CUDA only after the workers have started.",
        )
    if (stack := child.stuck_in_openmp) is not None:
        note = "waits for OpenMP threads that a fork does not copy"
        stuck = step_of(Use(child, stack), "child", note, sources)
        trace = [forked("torch's thread pool has been used by now"), stuck]
        bites = "wherever it forks, on two or more cores"
        if passes_through(stack, "/copy.py", "deepcopy"):
            message = "a forked worker hangs in this deep copy"
            yield observed("TMP103", message, stuck, trace, bites, _ONE_THREAD)
        else:
            message = "this process was forked after torch's thread pool was used, and it hangs"
            yield observed("TMP104", message, place(trace), trace, bites, _ONE_THREAD)


def overlap_finding(overlap: Overlap, sources: Sources) -> Finding:
    step = step_of(overlap.step, _role(overlap.step), "begins a step", sources)
    meanwhile = f"{overlap.verb} the same memory before that step ends"
    return observed(
        "TMP301",
        f"this steps shared parameters while another process {overlap.verb} them",
        step,
        [step, step_of(overlap.other, _role(overlap.other), meanwhile, sources)],
        f"{EVERYWHERE}, silently",
        "hold one cross-process lock over the whole update and over each read, such as "
        "`torchmp_runtime.writing` and `reading`. If lock-free training is meant, set "
        "`hogwild = true`.",
    )


def _role(use: Use) -> str:
    return f"process {use.process.number}"
