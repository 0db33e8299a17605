"""The context fix: workers start from the runtime's context, with all that they need for it."""

from __future__ import annotations

from ...analysis.events import Form, Launch, Send, Start
from ...analysis.timeline import Timeline
from ...rules.catalogue import Fault
from ..guard.dependents import global_reads
from ..repair import Repair, Scene, Withheld, one_by_one
from . import losses
from .switching import anchor_of, switch, switch_primitives

_BY_HAND = {
    Form.FORK: "`os.fork` has no spawning form; use a Process",
    Form.SPAWN: "`mp.spawn` takes no context; use a Process of the runtime's",
}


@one_by_one
def plan(scene: Scene, repair: Repair, timeline: Timeline, fault: Fault) -> None:
    assert fault.launch is not None
    repair.message = "start the workers from the runtime's context"
    if fault.launch.form in _BY_HAND:
        raise Withheld(_BY_HAND[fault.launch.form])
    if not timeline.uses_torch:
        raise Withheld("the runtime needs torch, which this program does not import")
    if repair.problems[0].code == "TMP501":
        repair.doubt("each worker would open a CUDA context of its own")
    anchor = anchor_of(fault.launch)
    switch(scene, repair, fault.launch, anchor)
    if anchor.node in repair.examined:
        return
    repair.examined.add(anchor.node)
    # Every launch that the edited line makes is switched, whether it has a finding or not.
    for program in scene.timelines:
        launches = [each for each in program.all(Launch) if anchor_of(each).node is anchor.node]
        if launches:
            _bring_along(scene, repair, program, launches)


def _bring_along(scene: Scene, repair: Repair, timeline: Timeline, launches: list[Launch]) -> None:
    for launch in launches:
        if launch.from_flag or any(start is Start.UNKNOWN for _, start in launch.starts):
            raise Withheld("the start method comes from a flag or a condition; choose spawn there")
        if launch.process.launch is not None and launch.process.launch.daemon:
            raise Withheld("it is started from a daemon process")
        losses.check_timeouts(repair, launch)
    workers = [child for child, launch in timeline.workers if launch in launches]
    reads = global_reads(workers)
    sends = [send for send in timeline.all(Send) if send.launch in launches]
    loads = [send.payload for send in sends if not send.is_task]
    loads += [read.payload for read in reads if read.comes_along]
    was_pickled = all(not timeline.forks(launch.starts) for launch in launches)
    for load in loads:
        losses.check_payload(repair, load, was_pickled=was_pickled)
        switch_primitives(scene, repair, timeline, load)
    losses.check_lost_calls(repair, timeline)
    losses.check_settings(repair, timeline, workers)
    for send in sends:
        losses.check_siblings(send)
    if not all(worker.resolved for worker in workers):
        repair.doubt("what the worker runs is not known")
    for read in reads:
        if not read.comes_along:
            losses.check_global(repair, read)
    losses.check_reimport(scene, repair, timeline, launches, workers)
