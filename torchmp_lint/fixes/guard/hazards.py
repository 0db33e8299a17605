"""How a worker that imports a script can end up with other globals than its parent.

Each function gives the reason, or "" if the hazard is absent.
"""

from __future__ import annotations

import re

from ...models.tables.call_effects import behaviour_of
from ...models.tables.names import needs_setting_up
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import (
    Assignment,
    Draw,
    Event,
    Launch,
    LibraryCall,
    Seed,
    Setting,
    Unfollowed,
    Wait,
)
from ...timeline.facts import GlobalGenerator, Reach, State
from ...timeline.frames import Frame, Site
from ...timeline.values import Obj
from ..plan import where
from ..scoping import bound_in, free_names, own_scope
from .dependents import global_reads, top_at
from .top_level import VITAL, TopLevel

_VARYING = Effect.DRAW | Effect.VARY
_OF_THE_PARENT = ("torch.backends.", "torch.cuda.", "signal.", "faulthandler.", "sys.", "logging.")
_ASK = ("builtins.input", "sys.stdin.")
_REGISTERS = re.compile(r"\.(?:register|add_|set_|enable|patch|install)\w*$")


def lost_connection(script: TopLevel) -> str:
    for read in global_reads(script.workers):
        if read.connection is not None and not read.comes_along:
            return (
                f"a worker reaches `{read.key}` as a global ({where(read.site)}), and would "
                "silently get its own under spawn; pass it as an argument first"
            )
    return ""


def set_only_in_guard(script: TopLevel, carried: set[str]) -> str:
    """It also covers paths of the worker that the analysis has not followed."""
    own = {each.key for worker in script.workers for each in worker.all(Assignment)}
    lost = sorted(_only_in_guards(script) & script.names_for_workers(by_value=True) - own - carried)
    for name in lost:
        binders = (each for guard in script.guards for each in own_scope(guard))
        binder = min((e for e in binders if name in bound_in(e)), key=lambda e: e.end - e.start)
        place = where(script.site(binder))
        return f"a spawned worker would lose `{name}` ({place}); pass it as an argument first"
    return ""


def _only_in_guards(script: TopLevel) -> set[str]:
    outside = (bound_in(each) for each in script.statements if each not in script.guards)
    return set().union(*map(bound_in, script.guards)).difference(*outside)


def needs_a_guard(script: TopLevel) -> str:
    unset = _only_in_guards(script)
    for statement in (each for each in script.statements if unset and each in script.kept):
        for name in sorted(unset & free_names(statement, into_functions=False)):
            return f"a worker would run {where(script.site(statement))} without `{name}`"
    return ""


def unrepeatable(script: TopLevel) -> str:
    seeded: set[object] = set()
    advanced: set[object] = set()
    for statement in script.statements:
        is_import = isinstance(statement, ir.Import | ir.ImportFrom)
        for event in script.events[statement]:
            # Only a seeding of the script's makes a module's draws the script's concern.
            is_kept = statement in script.kept and (
                not is_import or _generator_of(event) in advanced
            )
            if isinstance(event, Seed) and is_kept and event.is_constant:
                seeded.add(event.source)
            elif event.effect is Effect.DRAW and not is_kept:
                advanced |= seeded & {_generator_of(event)}
                seeded.discard(_generator_of(event))
            elif is_kept and event.effect & _VARYING and not _is_seeded(event, seeded):
                place = where(event.site.stack()[0])
                return f"each worker would compute a different value at {place}"
            elif is_kept and isinstance(event, Wait) and event.site.library_name.startswith(_ASK):
                return f"each worker would ask for input at {where(event.site)}"
    return ""


def _generator_of(event: Event) -> GlobalGenerator | Obj | None:
    if isinstance(event, LibraryCall) and event.effect is Effect.DRAW:
        return GlobalGenerator.TORCH if event.name.startswith("torch.") else GlobalGenerator.NUMPY
    return event.source if isinstance(event, Draw) else None


def _is_seeded(event: Event, seeded: set[object]) -> bool:
    source = _generator_of(event)
    return source in seeded or (isinstance(source, Obj) and State.SEEDED in source.state)


def launch_is_needed(script: TopLevel) -> str:
    for launch in script.kept_events(Launch):
        place = where(launch.site.stack()[0])
        return (
            f"the statement of {place} starts processes, and also sets or changes a global that "
            "workers, importers or definitions use; pass that as an argument first"
        )
    return ""


def changes_between_launches(script: TopLevel) -> str:
    earlier = script.before(script.launches[0]) if script.launches else []
    later = script.kept.difference(earlier)
    changed = set().union(*map(bound_in, earlier)) & set().union(*map(bound_in, later))
    for name in sorted(changed & script.needed):
        changer = next(
            each for each in script.statements if each in later and name in bound_in(each)
        )
        place = where(script.site(changer))
        return f"workers read the global `{name}`, which changes between launches ({place})"
    return ""


def changed_under_guard(script: TopLevel, guarded: set[ir.Stmt]) -> str:
    for change in script.changes:
        if change.top in guarded:
            return f"{where(change.site)} may change a global that workers read"
    read = script.unseen_reads | {(e.owner, str(e.key)) for e in global_reads(script.workers)}
    events = [
        event for each in script.statements if each in guarded for event in script.events[each]
    ]
    for call in events if read else ():
        if isinstance(call, LibraryCall) and call.name == "builtins.exec":
            return f"{where(call.site)} may change a global that workers read"
    calls = [each for each in events if isinstance(each, Unfollowed)]
    for call, name in script.footprints.changing(calls, read):
        return f"the call of {where(call.site)} is not followed, and may change `{name}`"
    return ""


def set_up_under_guard(script: TopLevel, guarded: set[ir.Stmt]) -> str:
    """As `dist.get_rank()` needs `init_process_group`, and Hydra's `compose` its `initialize`."""
    first: dict[tuple[str, ...], Site] = {}
    for statement in script.statements:
        is_early = bool(script.launches) and statement.start < script.launches[-1].start
        for site, name in script.encounters.library_calls[statement]:
            if name.startswith(VITAL) and statement in guarded and is_early:
                return f"a spawned worker would go without what {where(site)} sets up"
            if (library := needs_setting_up(name)) and statement in guarded:
                first.setdefault(library, site)
            elif library in first:
                return f"each worker would run {where(site)} without {where(first[library])}"
    return ""


def registered_under_guard(script: TopLevel, guarded: set[ir.Stmt]) -> str:
    """An unknown call that is named for changing its library, which a worker's import then uses."""
    changes: dict[str, Site] = {}
    for statement in script.statements:
        for site, name in script.encounters.library_calls[statement]:
            package = name.partition(".")[0]
            if statement not in guarded and package in changes:
                return f"each worker would run {where(site)} without {where(changes[package])}"
            is_unknown = behaviour_of(name).effect is Effect.UNKNOWN
            if statement in guarded and is_unknown and _REGISTERS.search(name):
                changes.setdefault(package, site)
    return ""


def configured_by_helper(script: TopLevel, guarded: set[ir.Stmt]) -> str:
    """Set-up stays at module level where it is written out, but a function may also do work."""
    early = guarded.intersection(script.before(script.launches[-1]) if script.launches else ())
    early -= {*script.launches, *script.guards}
    events = (event for each in script.statements if each in early for event in script.events[each])
    for each in (event for event in events if isinstance(event, Setting)):
        if each.reach is Reach.IMPORT and not each.name.startswith(_OF_THE_PARENT):
            return f"a spawned worker would go without what {where(each.site)} sets up"
    for frame in script.timeline.frames_of(script.timeline.main):
        if frame.call and top_at(frame.call) in early and (unused := _unused_import(frame)):
            return f"a spawned worker would go without the import of {where(unused)}"
    return ""


def _unused_import(frame: Frame) -> Site | None:
    """It is there for what the module does, such as filling a registry."""
    nodes = list(ir.walk(frame.function.code.body)) if frame.function else []
    used = {each.id for each in nodes if isinstance(each, ir.Name)}
    imports = (each for each in nodes if isinstance(each, ir.Import | ir.ImportFrom))
    return next((Site(frame, None, e) for e in imports if used.isdisjoint(bound_in(e))), None)


def globals_looked_up(script: TopLevel) -> str:
    calls = (each for worker in script.workers for each in worker.all(LibraryCall))
    for call in calls:
        if call.effect is Effect.READ_GLOBAL and call.site.unit is script.unit:
            return f"{where(call.site)} may look up a global that only the guarded work sets"
    return ""
