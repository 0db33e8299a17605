"""A spawned worker imports the script, and all that the script imports, again.

Each thing that the import does has to be known to come out the same the second time.
"""

from __future__ import annotations

import re
from itertools import product
from pathlib import PurePath

from ...index.import_graph import ImportGraph
from ...models.tables.call_effects import behaviour_of
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import (
    Assignment,
    Event,
    FileWrite,
    Import,
    LibraryCall,
    Setting,
    Sleep,
    Unfollowed,
    Wait,
)
from ...timeline.frames import Site
from ...timeline.values import External
from ..changes import may_read
from ..guard.differences import varying_global
from ..guard.wrapping import is_guard
from ..plan import Plan, Withheld, where
from ..scoping import bound_in, root_name, targets_in, top_level_at, top_level_of
from .parent import Parent, is_assigned, is_during_import

_TESTS_PRESENCE = re.compile(r"exists|is_?dir|is_?file|access|listdir|glob|walk|scandir|iterdir")
_WORD = re.compile(r"\w+")
_READ_ARGUMENTS = ("argv", "parse_args", "parse_known_args")
_NOT_REPEATABLE = Effect.UNKNOWN | Effect.WRITE_FILE | Effect.PRINT | Effect.SYNCHRONISE


def check(plan: Plan, parent: Parent) -> None:
    for event in parent.repeated:
        if isinstance(event, FileWrite):
            raise Withheld(
                f"each worker's import would write the file of {where(event.site)} again"
            )
        if event.effect is Effect.PRINT:
            plan.doubt(f"each worker's import would print again at {where(event.site)}")
        elif not _is_repeatable(parent, event):
            plan.doubt(f"each worker's import would make the call of {where(event.site)} again")
    _check_input(plan, parent)
    _check_files(plan, parent)
    _check_new_paths(plan, parent)
    _note_folder(plan, parent)
    _check_environment(plan, parent)
    _check_arguments(plan, parent)
    if reason := varying_global(parent.timeline, parent.workers):
        raise Withheld(reason)
    _check_late_imports(plan, parent)


def _is_repeatable(parent: Parent, event: Event) -> bool:
    if isinstance(event, Unfollowed):
        uses = parent.footprints.of([event]).library_uses
        return not any(behaviour_of(name).effect & _NOT_REPEATABLE for name in uses)
    if not isinstance(event, LibraryCall):
        return not isinstance(event, Wait | Sleep)
    if _makes_folder(event):
        return _allows_for_folder(event.site)
    if event.name == "atexit.register":
        return False  # A forked worker skips what is registered, and a spawned one runs it.
    # Other decorators are made to be run by every import.
    is_declaration = isinstance(event.site.statement, ir.FunctionDef | ir.ClassDef)
    return is_declaration or not event.effect & (Effect.UNKNOWN | Effect.SYNCHRONISE)


def _makes_folder(call: LibraryCall) -> bool:
    return call.name.rpartition(".")[2] in ("mkdir", "makedirs")


def _allows_for_folder(site: Site) -> bool:
    """Whether a call that makes a folder gets past one that is there."""
    if "exist_ok=True" in site.unit.text(site.node).replace(" ", ""):
        return True
    owner = site.statement.block.owner if site.statement else None
    if isinstance(owner, ir.If):
        return bool(_TESTS_PRESENCE.search(site.unit.text(owner.test))) and owner.orelse is None
    return isinstance(owner, ir.Try) and bool(owner.handlers)


def _check_input(plan: Plan, parent: Parent) -> None:
    """A worker's standard input is empty."""
    for frame in parent.timeline.frames:
        if frame.function is None and frame.unit.path not in parent.imported_late:
            for top in (
                frame.unit.module.body.statements if "stdin" in frame.unit.source.code else ()
            ):
                nodes = () if top in parent.guarded else ir.walk(top, into_functions=False)
                for node in nodes:
                    is_named = isinstance(node, ir.Name) and (
                        frame.scope.attrs.get(node.id) == External("sys.stdin")
                    )
                    if is_named or (isinstance(node, ir.Attribute) and node.name == "stdin"):
                        place = where(Site(frame, None, node))
                        plan.doubt(f"each worker's import would read standard input at {place}")


def _check_files(plan: Plan, parent: Parent) -> None:
    """By the time of a worker's import, the program may have changed what the first one found."""
    calls = parent.timeline.all(LibraryCall)
    files = {each.site.node: each.file for each in calls}
    ours = [each for each in parent.skipped if each.effect is Effect.WRITE_FILE]
    ours += [e for e in parent.repeated if isinstance(e, LibraryCall) and _makes_folder(e)]
    theirs = [
        e for worker in parent.workers for e in worker.events if e.effect is Effect.WRITE_FILE
    ]
    has_siblings = len(parent.timeline.main.children) > 1 or any(
        e.own_loops for e in parent.launches
    )
    for read in parent.repeated:
        if not isinstance(read, LibraryCall) or read.effect is not Effect.READ_FILE:
            continue
        is_test = bool(_TESTS_PRESENCE.search(read.name))
        if is_test and _only_makes_folder(read.site):
            continue
        for write in (*ours, *(theirs if has_siblings else ())):
            file = files.get(write.site.node)
            is_folder = isinstance(write, LibraryCall) and _makes_folder(write)
            if read.file and file:
                may_meet = _overlap(read.file, file) and (is_test or not is_folder)
            else:
                may_meet = is_test or (not is_folder and write.process is parent.timeline.main)
            if may_meet:
                plan.doubt(
                    f"at {where(read.site)} a worker's import may find what {where(write.site)} "
                    "has written"
                )
                return


def _check_new_paths(plan: Plan, parent: Parent) -> None:
    """A folder or a log that is named after the time, or the like, is a new one each time."""
    making = {_top(each): each for each in parent.repeated if _makes_path(each)}
    varying = {_top(each) for each in parent.repeated if each.effect & (Effect.VARY | Effect.DRAW)}
    names: set[str] = set()
    modules = [each.unit for each in parent.timeline.frames if each.function is None]
    for unit in reversed(modules) if making and varying else ():
        for top in (each for each in unit.module.body.statements if not is_guard(unit, each)):
            if top in varying or (names and not names.isdisjoint(_WORD.findall(unit.text(top)))):
                names |= bound_in(top) | {root_name(each) or "" for each in targets_in(top)}
                if top in making:
                    plan.doubt(
                        f"each worker's import would make a new path at {where(making[top].site)}"
                    )


def _top(event: Event) -> ir.Stmt | None:
    """The statement of the innermost module whose import it is part of."""
    tops = (each.statement for each in reversed(event.site.stack()) if each.frame.function is None)
    return (statement := next(tops, None)) and top_level_of(statement)


def _makes_path(event: Event) -> bool:
    if isinstance(event, Setting):
        return event.name == "logging.basicConfig" and "filename" in event.site.unit.text(
            event.site.node
        )
    return event.effect is Effect.WRITE_FILE


def _note_folder(plan: Plan, parent: Parent) -> None:
    """Hydra may leave the folder that the import ran in. The runtime goes back there for it."""
    if any(each.name == "hydra.main" for each in _settings(parent)):
        for read in (each for each in parent.repeated if each.effect is Effect.READ_FILE):
            plan.carried = plan.carried or f"the folder in which {where(read.site)} reads"


def _check_environment(plan: Plan, parent: Parent) -> None:
    """A worker's import finds the environment as it is at the launch."""
    stores = [each for each in _settings(parent) if "os.environ" in each.name]
    reads = [
        (e, key) for e in (parent.repeated_nodes if stores else ()) if (key := _variable_read(e))
    ]
    for store, (site, key) in product(stores, reads):
        text = store.site.unit.text(store.site.statement or store.site.node)
        is_new = not parent.repeats(store) or _branches_before(site, store.site)
        if is_new and re.search(rf"\b{re.escape(key)}\b", text):
            plan.doubt(_would_find(site, store))


def _check_arguments(plan: Plan, parent: Parent) -> None:
    """It finds `sys.argv` as it is at the launch too."""
    stores = [each for each in _settings(parent) if each.name == "sys.argv"]
    for store, site in product(stores, parent.repeated_nodes if stores else ()):
        name = site.node.name if isinstance(site.node, ir.Attribute) else ""
        is_set_first = (
            parent.repeats(store)
            and site.unit is store.site.unit
            and (store.site.statement or store.site.node).start <= site.node.start
        )
        if name in _READ_ARGUMENTS and not is_set_first:
            plan.doubt(_would_find(site, store))


def _settings(parent: Parent) -> list[Setting]:
    return [each for each in (*parent.repeated, *parent.skipped) if isinstance(each, Setting)]


def _would_find(read: Site, store: Setting) -> str:
    return f"at {where(read)} a worker's import would find what {where(store.site)} sets"


def _branches_before(read: Site, store: Site) -> bool:
    """Whether the read is the test of an `if` that is over by the time of the store."""
    top = top_level_at(read.unit, read.node.start)
    is_test = isinstance(top, ir.If) and read.node.end <= top.test.end
    return is_test and read.unit is store.unit and top.end <= store.node.start


def _variable_read(site: Site) -> str:
    match site.node:
        case ir.Call(args=[ir.Argument(value=ir.Constant(value=str(key))), *_]) as call:
            is_read = site.frame.library_name(call) in ("os.getenv", "os.environ.get")
            return key if is_read else ""
        case ir.Operation(op="in" | "not in", operands=[ir.Constant(value=str(key)), owner]):
            return key if site.unit.text(owner).endswith("environ") else ""
        case ir.Subscript(value=owner, index=ir.Constant(value=str(key))):
            return (
                key if site.unit.text(owner).endswith("environ") and not is_assigned(site) else ""
            )
    return ""


def _only_makes_folder(test: Site) -> bool:
    statement = test.statement
    if not isinstance(statement, ir.If) or statement.orelse is not None:
        return False
    return all(
        isinstance(each, ir.Evaluate) and re.search(r"\b(mkdir|makedirs)\(", test.unit.text(each))
        for each in statement.body.statements
    )


def _overlap(first: str, second: str) -> bool:
    one, other = PurePath(first), PurePath(second)
    is_unclear = one.is_absolute() != other.is_absolute() or "*" in first or ".." in first + second
    return is_unclear or one.is_relative_to(other) or other.is_relative_to(one)


def _check_late_imports(plan: Plan, parent: Parent) -> None:
    """A worker imports what it needs before it gets the globals that the parent had set by then."""
    timeline, changes = parent.timeline, []
    theirs = {frame.unit.path for each in parent.workers for frame in timeline.frames_of(each)}
    theirs |= {e.site.unit.path for each in parent.workers for e in each.payload.definitions}
    for event in parent.skipped:
        if isinstance(event, Assignment) and event.owner is not timeline.frames[0].scope:
            changes.append(event)
        elif isinstance(event, Import) and changes and not theirs.isdisjoint(event.files):
            frames = (each for each in timeline.frames if is_during_import(each, event.files))
            for frame, change in product(frames, changes):
                if may_read(frame, change):
                    plan.doubt(
                        f"a worker's import of {frame.unit.path.name} would not find what "
                        f"{where(change.site)} sets"
                    )
                    return


def check_cycles(plan: Plan, parent: Parent, graph: ImportGraph) -> None:
    """A worker may enter a cycle of late imports at another module than the parent did."""
    for frame in (each for each in parent.timeline.frames if each.function is None and each.call):
        assert frame.call is not None
        importing = (each.unit.path for each in frame.call.stack() if each.frame.function is None)
        entered = {e for e in importing if e in parent.imported_late and e.name != "__init__.py"}
        for path in sorted(entered & graph.imports(frame.unit.path)):
            plan.doubt(f"{frame.unit.path.name} and {path.name} import each other, in either order")
