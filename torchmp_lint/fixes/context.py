"""The context fix: workers start from the runtime's context, with all that they need for it."""

from __future__ import annotations

from ..analysis.events import (
    Clock,
    Draw,
    FileWrite,
    Form,
    GlobalRead,
    Launch,
    MakePrimitive,
    Opaque,
    Payload,
    Process,
    Send,
    Site,
    Start,
)
from ..analysis.timeline import Timeline
from ..analysis.values import Class, Function
from ..knowledge.names import RUNTIME, sets_up_process
from ..lowering import nodes as ir
from ..rules.catalogue import Fault
from . import layout, script_state
from .guard import Script
from .imports import runtime_context
from .repair import Need, Repair, Scene, Withheld, one_by_one, where

_BY_HAND = {
    Form.FORK: "`os.fork` has no spawning form; use a Process",
    Form.SPAWN: "`mp.spawn` and `start_processes` take no context; use a Process from the runtime's",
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
    anchor = _anchor(fault.launch)
    _switch(scene, repair, fault.launch, anchor)
    # Every launch that the edited line makes is switched, whether it has a finding or not.
    for program in scene.timelines:
        launches = [each for each in program.all(Launch) if _anchor(each).node is anchor.node]
        if launches:
            _bring_along(scene, repair, program, launches)


def _anchor(launch: Launch) -> Site:
    """The code that chooses the context: a call, or the base of a subclass."""
    cls = launch.handle.cls
    return (
        cls.base_site
        if cls and cls.base_site and launch.form is Form.PROCESS
        else launch.handle.site
    )


def _use_context(scene: Scene, repair: Repair, site: Site, node: ir.Node, member: str = "") -> None:
    context = runtime_context(scene.project.settings)
    repair.replace(site.unit, node, f"{context}.{member}" if member else context)
    repair.needs.append(Need(site.unit, node.start, RUNTIME))


def _plain_call(scene: Scene, site: Site) -> tuple[ir.Call, str]:
    name = scene.library_name(site)
    if name is None or not isinstance(site.node, ir.Call):
        raise Withheld(f"what {where(site)} calls is not always the same library class")
    return site.node, name.rpartition(".")[2]


def _switch(scene: Scene, repair: Repair, launch: Launch, anchor: Site) -> None:
    if anchor is not launch.handle.site:
        _use_context(scene, repair, anchor, anchor.node, "Process")
        return
    call, name = _plain_call(scene, anchor)
    if launch.form is Form.LOADER:
        _switch_loader(scene, repair, anchor, call)
        return
    keyword, position = ("context", 4) if name == "Pool" else ("mp_context", 1)
    given = _argument(call, keyword, position) if launch.form is not Form.PROCESS else None
    if given is not None and name == "Pool":
        _use_context(scene, repair, anchor, given)
        return
    _use_context(scene, repair, anchor, call.func, name)
    if given is not None:
        _use_context(scene, repair, anchor, given)


def _argument(call: ir.Call, keyword: str, position: int) -> ir.Expr | None:
    if any(each.stars for each in call.args):
        named = [each.value for each in call.args if each.keyword == keyword]
        if not named:
            raise Withheld("the call's arguments are not all written out")
    positional = [each.value for each in call.args if each.keyword is None and not each.stars]
    return next((each.value for each in call.args if each.keyword == keyword), None) or next(
        iter(positional[position:]), None
    )


def _switch_loader(scene: Scene, repair: Repair, site: Site, call: ir.Call) -> None:
    count = _argument(call, "num_workers", 5)
    if count is None or any(isinstance(each, ir.Call | ir.Walrus) for each in ir.walk(count)):
        raise Withheld(
            "a loader without workers rejects a context, and the count is not a plain name"
        )
    value = runtime_context(scene.project.settings)
    if not isinstance(count, ir.Constant):
        text = site.unit.text(count)
        atom = isinstance(count, ir.Name | ir.Attribute | ir.Subscript)
        value += f" if {text if atom else f'({text})'} > 0 else None"
    repair.needs.append(Need(site.unit, call.start, RUNTIME))
    if (given := _argument(call, "multiprocessing_context", 11)) is not None:
        repair.replace(site.unit, given, value)
        return
    code, last = site.unit.source.code, call.args[-1]
    own_line = not code[layout.line_start(code, last.start) : last.start].strip()
    gap = "\n" + layout.indentation(code, last.start) if own_line else " "
    repair.insert(site.unit, last.end, f",{gap}multiprocessing_context={value}")


def _bring_along(scene: Scene, repair: Repair, timeline: Timeline, launches: list[Launch]) -> None:
    for launch in launches:
        if launch.from_flag or any(start is Start.UNKNOWN for _, start in launch.starts):
            raise Withheld("the start method comes from a flag or a condition; choose spawn there")
        if launch.process.launch is not None and launch.process.launch.daemon:
            raise Withheld("it is started from a daemon process")
    workers = [child for child, launch in timeline.workers if launch in launches]
    reads = [
        read for worker in workers for each in worker.family() for read in each.all(GlobalRead)
    ]
    sends = [send for send in timeline.all(Send) if send.launch in launches]
    loads = [send.payload for send in sends if not send.is_task]
    in_notebook = [read for read in reads if read.site.unit.source.is_notebook]
    # A notebook's functions travel by value, with the globals that they use.
    loads += [read.payload for read in in_notebook]
    was_pickled = all(not timeline.forks(launch.starts) for launch in launches)
    for load in loads:
        _check_payload(repair, load, was_pickled=was_pickled)
        _switch_primitives(scene, repair, timeline, load)
    if not all(worker.resolved for worker in workers):
        repair.doubt("what the worker runs is not known")
    for read in reads:
        if read not in in_notebook:
            _check_global(read)
    _check_reimport(scene, repair, timeline, launches, workers)


def _check_payload(repair: Repair, load: Payload, *, was_pickled: bool) -> None:
    for each in load.unpicklable:
        if not isinstance(each, Function | Class):
            raise Withheld(
                f"the worker is handed the object of {where(each.site)}, which does not pickle"
            )
    for each in load.non_leaves:
        raise Withheld(
            f"the worker is handed the tensor of {where(each.site)}, which has a grad_fn"
        )
    for unknown in () if was_pickled else load.unknown[:1]:
        repair.doubt(
            f"the object of {where(unknown.site)} would have to be pickled, and is not known"
        )


def _switch_primitives(scene: Scene, repair: Repair, timeline: Timeline, load: Payload) -> None:
    for making in timeline.all(MakePrimitive):
        spawning = all(
            start in (Start.SPAWN, Start.FORKSERVER, Start.RUNTIME) for _, start in making.starts
        )
        if making.primitive in load.objects and not spawning:
            call, name = _plain_call(scene, making.site)
            _use_context(scene, repair, making.site, call.func, name)


def _check_global(read: GlobalRead) -> None:
    name = read.site.unit.text(read.site.node)
    if read.parent_only_assignment is not None or read.connection is not None:
        raise Withheld(
            f"a spawned worker would lose `{name}` ({where(read.site)}); pass it as an argument first"
        )


def _check_reimport(
    scene: Scene, repair: Repair, timeline: Timeline, launches: list[Launch], workers: list[Process]
) -> None:
    """A spawned worker imports the script, and all that the script imports, again."""
    if timeline.function is not None:
        repair.doubt(
            "the scripts that call this function are not known, and would need a main guard"
        )
    guarded: set[ir.Stmt] = set()
    if timeline.function is None and not timeline.entry.source.is_notebook:
        unguarded = [each for each in timeline.main.all(Launch) if each.at_import]
        if not all(map(timeline.runs_on_reimport, unguarded)):
            raise Withheld("importing a module starts processes")
        script = Script(scene, timeline, timeline.main.children if unguarded else workers)
        if reason := script.unrepeatable() or script.set_only_in_guard():
            raise Withheld(reason)
        if unguarded:
            guarded = script.guard_all_work(repair)
    for event in timeline.main.events:
        if event.at_import and script_state.top_of(event) not in guarded:
            if isinstance(event, FileWrite):
                raise Withheld(
                    f"each worker would import the program and write the file of {where(event.site)} again"
                )
            if isinstance(event, Opaque) and not _is_declaration(event):
                repair.doubt(
                    f"each worker would import the program and make the call of {where(event.site)} again"
                )
    _check_imported_globals(timeline, workers)


def _is_declaration(call: Opaque) -> bool:
    """Decorators and a library's set-up are made to be run by every import."""
    name = (
        call.site.frame.library_calls.get(call.site.node, "")
        if isinstance(call.site.node, ir.Call)
        else ""
    )
    return isinstance(call.site.statement, ir.FunctionDef | ir.ClassDef) or sets_up_process(name)


def _check_imported_globals(timeline: Timeline, workers: list[Process]) -> None:
    """The same check as for the script's own globals, for those of the modules that it imports."""
    read = {(r.owner, r.key) for worker in workers for r in worker.all(GlobalRead)}
    values = {r.value for worker in workers for r in worker.all(GlobalRead)}
    for event in timeline.main.events:
        if (
            not isinstance(event, Clock | Draw)
            or not event.at_import
            or timeline.runs_on_reimport(event)
        ):
            continue
        top = [site for site in event.site.stack() if site.frame.function is None][-1]
        module = top.frame.scope
        for name in script_state.bound_in(top.statement) if top.statement else ():
            if (module, name) in read or module.attrs.get(name) in values:
                raise Withheld(f"each worker would compute a different `{name}` at {where(top)}")
