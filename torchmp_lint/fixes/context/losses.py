"""What a forked worker inherits and a spawned one would lose. Each check withholds or doubts."""

from __future__ import annotations

from ...interpreter.payloads import pickles_itself
from ...models.tables.calls import LOGGING_METHODS
from ...models.tables.names import (
    is_handed_on,
    is_not_sent_as_it_is,
    sets_up_process,
)
from ...syntax import nodes as ir
from ...timeline.events import (
    Clock,
    Draw,
    FileWrite,
    GlobalRead,
    Hashing,
    Join,
    Launch,
    Opaque,
    Payload,
    Process,
    Send,
    Setting,
    Wait,
)
from ...timeline.facts import Trait
from ...timeline.timeline import Timeline
from ...timeline.values import Class, Function, Kind, Obj, objects
from ..evidence import Evidence
from ..guard import guard_all_work, hazards
from ..guard.dependents import top_of
from ..guard.top_level import TopLevel
from ..plan import Plan, Withheld, where
from ..scoping import bound_in

_TIME_TO_START = 5.0


def check_payload(plan: Plan, load: Payload, *, was_pickled: bool) -> None:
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
        plan.doubt(
            f"the object of {where(unknown.site)} would have to be pickled, and is not known"
        )
    for each in () if was_pickled else filter(_may_change_on_the_way, load.objects):
        plan.doubt(f"pickling may refuse or change the object of {where(each.site)}")


def _may_change_on_the_way(value: Obj) -> bool:
    if value.cls is None:
        return is_not_sent_as_it_is(value.maker)
    # Unpickling asks an empty object for `__setstate__`, which sends a wrapper round in circles.
    forwards = value.cls.find("__getattr__") and not value.cls.find("__setstate__")
    return pickles_itself(value) or (bool(forwards) and value.kind is not Kind.MODEL)


def check_siblings(send: Send) -> None:
    """In a loop, an object that collects the Processes takes the started ones to the next."""
    holders = send.payload.objects if any(loop.count != 1 for loop in send.own_loops) else []
    for holder in holders:
        if any(objects(each, Kind.PROCESS) for each in holder.items.values()) and not send.is_task:
            raise Withheld(
                f"the worker is handed the other processes ({where(holder.site)}), "
                "which do not pickle"
            )


def check_settings(plan: Plan, timeline: Timeline, workers: list[Process]) -> None:
    for setting in timeline.main.all(Setting):
        if (setting.at_import and setting.is_repeatable) or is_handed_on(setting.name):
            continue
        if not setting.name.startswith("logging.") or _may_log(timeline, workers):
            plan.doubt(f"workers would not inherit what {where(setting.site)} sets up")
    for worker in workers:
        for hashing in (each for each in worker.all(Hashing) if not each.is_order):
            plan.doubt(f"each worker would compute other hashes at {where(hashing.site)}")
    ran = {frame.function for worker in workers for frame in timeline.frames_of(worker)}
    for event in (*timeline.main.all(Clock), *timeline.main.all(Draw)):
        for function in (site.frame.function for site in event.site.stack()):
            if function and function in ran and Trait.CACHED in function.traits:
                plan.doubt(f"workers would not inherit what `{function.code.name}` has cached")


def _may_log(timeline: Timeline, workers: list[Process]) -> bool:
    frames = (frame for worker in workers for frame in timeline.frames_of(worker))
    return any(
        isinstance(node, ir.Attribute) and node.name in LOGGING_METHODS
        for code in {frame.function.code for frame in frames if frame.function}
        for node in ir.walk(code)
    )


def check_timeouts(plan: Plan, launch: Launch) -> None:
    """The first wait for a worker has to outlast its start, unless it is tried again."""
    waits = (each for each in launch.process.all(Wait) if each.index > launch.index)
    first = next((each for each in waits if each.channel or isinstance(each, Join)), None)
    if first is None or any(loop.is_while for loop in first.own_loops):
        return
    if first.seconds is not None and first.seconds < _TIME_TO_START:
        plan.doubt(f"the timeout of {where(first.site)} could end before a worker has started")


def check_global(plan: Plan, read: GlobalRead) -> None:
    name = read.site.unit.text(read.site.node)
    if read.parent_only_assignment is not None or read.connection is not None:
        raise Withheld(
            f"a spawned worker would lose `{name}` ({where(read.site)}); "
            "pass it as an argument first"
        )
    for change in (*read.assignments, *read.inner_changes):
        if not change.at_import:
            plan.doubt(f"a spawned worker would not see what {where(change.site)} does to `{name}`")


def check_reimport(
    evidence: Evidence,
    plan: Plan,
    timeline: Timeline,
    launches: list[Launch],
    workers: list[Process],
) -> None:
    """A spawned worker imports the script, and all that the script imports, again."""
    if timeline.function is not None:
        plan.doubt("the scripts that call this function are not known, and would need a main guard")
    guarded: set[ir.Stmt] = set()
    if timeline.function is None and not timeline.entry.source.is_notebook:
        unguarded = [each for each in timeline.main.all(Launch) if each.at_import]
        if not all(map(timeline.runs_on_reimport, unguarded)):
            raise Withheld("importing a module starts processes")
        script = TopLevel(timeline, timeline.main.children if unguarded else workers)
        if reason := hazards.unrepeatable(script) or hazards.set_only_in_guard(script):
            raise Withheld(reason)
        if unguarded:
            guarded = guard_all_work(evidence, plan, script)
    for event in timeline.main.events:
        if event.at_import and top_of(event) not in guarded:
            if isinstance(event, FileWrite):
                raise Withheld(
                    f"each worker's import would write the file of {where(event.site)} again"
                )
            if isinstance(event, Opaque | Wait) and not _is_declaration(event):
                plan.doubt(f"each worker's import would make the call of {where(event.site)} again")
    _check_imported_globals(timeline, workers)


def _is_declaration(call: Opaque | Wait) -> bool:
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
        for name in bound_in(top.statement) if top.statement else ():
            if (module, name) in read or module.attrs.get(name) in values:
                raise Withheld(f"each worker would compute a different `{name}` at {where(top)}")
