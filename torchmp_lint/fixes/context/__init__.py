"""The context fix: workers start from the runtime's context, with all that they need for it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...models.carrying import Carrying
from ...models.tables.launchers import LAUNCHERS
from ...rules.catalogue import Violation
from ...settings.launchers import Form, Start
from ...source.vendored import is_current
from ...syntax import nodes as ir
from ...timeline.events import Launch, Process, Send
from ...timeline.timeline import Timeline
from ..choices import choice_of_calls
from ..evidence import Evidence, FixRequest
from ..guard import all_work, hazards, ordering, unreached, wrapping
from ..guard.dependents import global_reads
from ..guard.top_level import TopLevel
from ..plan import Plan, Withheld, named, one_by_one, where
from . import (
    endings,
    late_workers,
    main_module,
    meanings,
    payloads,
    reimport,
    settings,
    timing,
    unguarded,
    unseen_parts,
    variables,
)
from .lambdas import Lambdas
from .parent import Parent
from .switching import anchor_of, switch, switch_primitives

_TAKE_A_CONTEXT = ("multiprocessing", "concurrent", "torch", "os")
_BY_HAND = {
    Form.FORK: "`os.fork` has no spawning form; use a Process",
    Form.CALL: "`mp.spawn` takes no context; use a Process of the runtime's",
}


def planner(evidence: Evidence, requests: list[FixRequest]) -> Iterator[Plan]:
    return one_by_one(partial(_fill, Lambdas(evidence)))(evidence, requests)


def _fill(
    lambdas: Lambdas, evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation
) -> None:
    assert violation.launch is not None
    if plan.requests[0].code == "TMP202" and lambdas.lift(plan, timeline, violation.launch):
        plan.message = plan.message or "make the lambda a function of the module"
        return
    plan.message = "start the workers from the runtime's context"
    launcher = violation.launch.launcher
    if launcher.call.partition(".")[0] not in _TAKE_A_CONTEXT or launcher not in LAUNCHERS:
        raise Withheld(f"{launcher.package} starts these workers in its own way")
    if violation.launch.form in _BY_HAND:
        raise Withheld(_BY_HAND[violation.launch.form])
    if not timeline.uses_torch:
        raise Withheld("the runtime needs torch, which this program does not import")
    if plan.requests[0].code == "TMP501":
        plan.doubt("each worker would open a CUDA context of its own")
    anchor = anchor_of(violation.launch)
    switch(evidence, plan, violation.launch, anchor)
    if anchor.node in plan.examined:
        return
    plan.examined.add(anchor.node)
    unguarded.check(evidence, plan, anchor)
    # Every launch that the edited line makes is switched, whether it has a finding or not.
    for program in evidence.timelines_running(anchor.frame.code_id):
        launches = [each for each in program.all(Launch) if anchor_of(each).node is anchor.node]
        if launches:
            _bring_along(evidence, plan, program, launches)


def _bring_along(
    evidence: Evidence, plan: Plan, timeline: Timeline, launches: list[Launch]
) -> None:
    for launch in launches:
        if launch.from_flag or any(start is Start.UNKNOWN for _, start in launch.starts):
            raise Withheld("the start method comes from a flag or a condition; choose spawn there")
        if launch.process.launch is not None and launch.process.launch.daemon:
            raise Withheld("it is started from a daemon process")
    workers = [child for child, launch in timeline.workers if launch in launches]
    reads = global_reads(workers)
    sends = [send for send in timeline.all(Send) if send.launch in launches]
    loads = [send.payload for send in sends if not send.is_task]
    loads += [read.payload for read in reads if read.comes_along]
    was_pickled = all(not timeline.forks(launch.starts) for launch in launches)
    for load in loads:
        payloads.check(plan, load, was_pickled=was_pickled)
        if not was_pickled:
            payloads.check_choices(plan, timeline, load)
            payloads.check_interpolations(plan, timeline, load)
            unseen_parts.check_progress_bars(plan, timeline, load)
        switch_primitives(evidence, plan, timeline, load)
    for worker in (each for each in workers if each.form is Form.LOADER and not was_pickled):
        unseen_parts.check_lazy_handles(plan, timeline, worker)
    calls = (frame for each in workers for frame in timeline.frames_of(each))
    if not was_pickled and (choice := choice_of_calls(timeline, calls)):
        plan.doubt(f"a setting chooses what the worker runs ({where(choice.site)})")
    for send in sends:
        payloads.check_siblings(send)
        if send.is_task and plan.requests[0].code == "TMP202":
            payloads.check(plan, send.payload, was_pickled=True)
        if send.is_task and send.payload.primitives:
            raise Withheld(f"no context can send {named(send.payload.primitives[0])} in a task")
    for launch in launches:
        timing.check(plan, launch, workers)
        if not (was_pickled or timeline.settings.fast_start):
            timing.check_restarts(plan, launch)
        if not was_pickled:
            payloads.check_later_passes(plan, timeline, launch, loads, reads)
            payloads.check_closed(plan, launch, loads)
            late_workers.check(plan, timeline, launch, loads, reads)
            late_workers.check_replacements(plan, launch, loads)
        if launch.is_assumed:
            plan.doubt(f"when the workers of {where(launch.handle.site)} start is not known")
        if not all(each.resolved for each in workers if each.launch is launch):
            plan.doubt(f"what the worker of {where(launch.handle.site)} runs is not known")
    carrying = Carrying(timeline, (each for worker in workers for each in worker.family()))
    guarded = _guard(evidence, plan, timeline, workers, carrying)
    parent = Parent(timeline, launches, workers, guarded)
    variables.check(plan, parent, carrying)
    reimport.check(plan, parent)
    reimport.check_cycles(plan, parent, evidence.index.graph)
    settings.check(plan, parent)
    if not was_pickled:
        endings.check(plan, parent)
        main_module.check(plan, parent)
        plan.doubt(unreached.connection(timeline, workers))
        meanings.check(plan, parent, [*loads, *(each.payload for each in reads)])
    if plan.carried and (copy := _outdated_copy(evidence, timeline)):
        plan.doubt(
            f"the runtime in {copy} is of another version, and may be too old to carry "
            f"{plan.carried}; run `torchmp-lint --vendor-runtime` on it again"
        )


def _outdated_copy(evidence: Evidence, timeline: Timeline) -> str:
    """The folder of a vendored runtime, unless it is the one that came with the linter."""
    workspace = evidence.index.workspace
    relative = Path(*evidence.index.settings.runtime_module.split("."))
    for root in evidence.index.resolver.roots(timeline.entry.path):
        if workspace.disk.is_file(str(root / relative / "__init__.py")):
            return "" if is_current(workspace, root / relative) else relative.as_posix()
    return ""


def _guard(
    evidence: Evidence, plan: Plan, timeline: Timeline, workers: list[Process], carrying: Carrying
) -> set[ir.Stmt]:
    """Give the script the guard that spawn needs. Returns all that a worker's import then skips."""
    if timeline.function is not None:
        plan.doubt(
            f"the scripts that call `{timeline.function}` are not known, and need a main guard"
        )
    if timeline.function is not None or timeline.entry.source.is_notebook:
        return set()
    at_import = [each for each in timeline.main.all(Launch) if each.at_import]
    for launch in at_import:
        if not timeline.runs_on_reimport(launch):
            raise Withheld(f"importing a module starts processes ({where(launch.site)})")
    script = TopLevel(timeline, timeline.main.children if at_import else workers)
    carried = {str(each.key) for each in global_reads(workers) if carrying.may_carry(each)}
    if reason := hazards.unrepeatable(script) or hazards.set_only_in_guard(script, carried):
        raise Withheld(reason)
    runs = all_work(evidence, plan, script) if at_import else []
    wrapping.guard(plan, script.unit, runs)
    return ordering.guarded_by(runs) | script.guards
