"""The context fix: workers start from the runtime's context, with all that they need for it."""

from __future__ import annotations

from ...models.tables.launchers import LAUNCHERS
from ...rules.catalogue import Violation
from ...settings.launchers import Form, Start
from ...timeline.events import Launch, Send
from ...timeline.timeline import Timeline
from ..evidence import Evidence
from ..guard.dependents import global_reads
from ..plan import Plan, Withheld, one_by_one
from . import losses
from .switching import anchor_of, switch, switch_primitives

_TAKE_A_CONTEXT = ("multiprocessing", "concurrent", "torch", "os")
_BY_HAND = {
    Form.FORK: "`os.fork` has no spawning form; use a Process",
    Form.CALL: "`mp.spawn` takes no context; use a Process of the runtime's",
}


@one_by_one
def planner(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    assert violation.launch is not None
    plan.message = "start the workers from the runtime's context"
    launcher = violation.launch.launcher
    if launcher.call.partition(".")[0] not in _TAKE_A_CONTEXT or launcher not in LAUNCHERS:
        raise Withheld(f"`{launcher.call}` cannot be started from the runtime's context")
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
        losses.check_timeouts(plan, launch)
    workers = [child for child, launch in timeline.workers if launch in launches]
    reads = global_reads(workers)
    sends = [send for send in timeline.all(Send) if send.launch in launches]
    loads = [send.payload for send in sends if not send.is_task]
    loads += [read.payload for read in reads if read.comes_along]
    was_pickled = all(not timeline.forks(launch.starts) for launch in launches)
    for load in loads:
        losses.check_payload(plan, load, was_pickled=was_pickled)
        switch_primitives(evidence, plan, timeline, load)
    losses.check_settings(plan, timeline, workers)
    for send in sends:
        losses.check_siblings(send)
    if not all(worker.resolved for worker in workers):
        plan.doubt("what the worker runs is not known")
    for read in reads:
        if not read.comes_along:
            losses.check_global(plan, read)
    losses.check_reimport(evidence, plan, timeline, launches, workers)
