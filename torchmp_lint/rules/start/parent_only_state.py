from __future__ import annotations

import re
from collections.abc import Iterator

from ...models.carrying import Carrying
from ...settings.hosts import Hosts
from ...settings.launchers import Form, Start
from ...syntax import nodes as ir
from ...timeline import uses
from ...timeline.by_value import not_sent_by_value
from ...timeline.events import Assignment, Draw, GlobalRead, Launch, Process, Seed, Setting
from ...timeline.facts import Tag, Whole
from ...timeline.happens_before import may_precede
from ...timeline.path_conditions import IN_MAIN
from ...timeline.timeline import Timeline
from ...timeline.values import NONE, External, Kind, Obj, Scope, alternatives, objects, options
from ..catalogue import TracePoint, Violation, rule
from ..traces import did, started, where_spawned

_LOGGER = "logging.getLogger"
_ENVIRONMENT = re.compile(r"\b(?:environ|getenv)\b")


@rule("TMP203", "parent-only-state")
def parent_only_state(timeline: Timeline) -> Iterator[Violation]:
    """A worker that may be spawned relies on state that only its parent has.

    A spawned worker imports the program afresh and skips the main guard. A global that the guarded
    code set is missing or stale there. A shared model, lock or queue that is reached as a global is
    made anew, so each worker silently has its own. The parent's seed is lost as well, and so is an
    environment that it has registered with gymnasium.

    ## Example

    ```python
    def work(rank):
        print(flags.rate)

    if __name__ == "__main__":
        flags = parser.parse_args()
        mp.spawn(work)
    ```

    ## Use instead

    ```python
    def work(rank, flags):
        print(flags.rate)

    if __name__ == "__main__":
        mp.spawn(work, args=(parser.parse_args(),))
    ```

    ## Silent when

    The worker or a pool's initializer sets the value itself, if only on finding it missing, or the
    runtime's context carries it. The import reads it from an environment variable that the parent
    sets too. A seed is reported only if it is plainly meant for the worker: not if the parent draws
    from it, nor for DataLoader workers.

    A logger is a near miss if importing the module gives the worker one too, and so is a variable
    that is read in a `try` of its own, which catches NameError.
    """
    for child, launch in timeline.workers:
        is_fresh = any(start is Start.FRESH for _, start in launch.starts)
        if not (is_fresh or timeline.spawns(launch.starts, runtime=True)):
            continue
        reads = child.all(GlobalRead)
        if launch.launcher.pickler.sends_code:
            reads = not_sent_by_value(timeline, child)
        hosts = timeline.spawning_hosts(launch.starts)
        by_runtime = all(start is Start.RUNTIME for _, start in launch.starts)
        carrying = Carrying(timeline, [child])
        for read in (each for each in reads if not _may_register_again(timeline, each)):
            if not read.comes_along and not (by_runtime and carrying.may_carry(read)):
                yield from _lost_global(read, launch, hosts, is_fresh=is_fresh)
        # Lightning hands the state of the generators on to its ranks.
        is_seeded = launch.form is Form.LOADER or launch.launcher.ranks
        if timeline.spawns(launch.starts) and not is_seeded:
            yield from _lost_seed(child, launch, hosts)


def _may_register_again(timeline: Timeline, read: GlobalRead) -> bool:
    """The worker runs a function that led to the registration, which a flag may have skipped."""
    if read.owner.tag is not Tag.REGISTRY:
        return False
    theirs = {frame.function for frame in timeline.frames_of(read.process) if frame.function}
    sites = (site for each in read.assignments for site in each.site.stack())
    return any(each.frame.function in theirs for each in sites)


def _lost_global(
    read: GlobalRead, launch: Launch, hosts: Hosts, *, is_fresh: bool
) -> Iterator[Violation]:
    name = f"`{read.site.unit.text(read.site.node)}`"
    if (assignment := read.lost_assignment(imports_script=not is_fresh)) is not None:
        # As when a setting is saved, changed and restored in every process.
        if any(own.site.node is assignment.site.node for own in read.process.all(Assignment)):
            return
        if uses.guards_set_up(read.site, assignment.site) or _is_reloaded(read):
            return
        if _comes_by_environment(read, launch) or _runs_under_own_name(assignment, launch):
            return
        message = f"{name} is set only in the parent, so a spawned worker does not see that value"
        if read.owner.tag is Tag.REGISTRY:
            message = (
                "this environment is registered only in the parent, so a spawned worker lacks it"
            )
        cause = did(assignment, "sets it, in code that a spawned worker skips")
    elif (connection := read.connection) is not None:
        message = f"{name} is reached as a global, so each spawned worker makes its own"
        cause = TracePoint(
            connection.process, connection.site, "makes it, as each import does again"
        )
    else:
        return
    excuse = _excuse(read)
    yield Violation(
        read.site,
        message + (excuse and f" (but {excuse})"),
        [cause, started(launch), did(read, "reads its own copy of the module")],
        where_spawned(launch),
        "pass it to the worker as an argument.",
        near_miss=bool(excuse),
        launch=launch,
        hosts=hosts,
    )


def _excuse(read: GlobalRead) -> str:
    if uses.is_optional(read.site):
        return "it is written to do without it"
    return "it only logs to another logger" * _only_logs_otherwise(read)


def _is_reloaded(read: GlobalRead) -> bool:
    """Whether the worker loads weights into it, or has filled it under names that are not known."""
    holder = uses.parent(read.site)
    is_loaded = isinstance(holder, ir.Attribute) and holder.name == "load_state_dict"
    return (is_loaded and all(each.at_import for each in objects(read.value))) or any(
        each.owner is read.owner and each.key is Whole.PERHAPS and each.index < read.index
        for each in read.process.all(Assignment)
        if read.owner.kind is not Kind.MODEL
    )


def _comes_by_environment(read: GlobalRead, launch: Launch) -> bool:
    """Whether the import takes it from an environment variable that the parent has set as well."""
    if not isinstance(read.owner, Scope):
        return False
    stores = (e for e in launch.process.all(Setting) if e.name == "os.environ" and not e.at_import)
    earlier = (each for each in stores if may_precede(each, launch))
    given = {name for each in earlier for name in _names_set_by(each.site.statement)}
    return any(
        isinstance(top, ir.Assign)
        and any(isinstance(each, ir.Name) and each.id == read.key for each in top.targets)
        and _ENVIRONMENT.search(read.owner.unit.text(top))
        and not given.isdisjoint(_strings_in(top)[:1])
        for top in read.owner.unit.module.body.statements
    )


def _runs_under_own_name(assignment: Assignment, launch: Launch) -> bool:
    """A server imports its app by name, which `if __name__ in ("__main__", "api")` lets in too."""
    top = assignment.site.stack()[0]
    guards = (each for each in top.unit.module.body.statements if isinstance(each, ir.If))
    return launch.launcher.serves and any(
        str(node.value).rpartition(".")[2] == top.unit.path.stem
        for guard in guards
        if guard.start <= top.node.start < guard.end
        for node in ir.walk(guard.test)
        if isinstance(node, ir.Constant)
    )


def _names_set_by(statement: ir.Stmt | None) -> list[str]:
    return _strings_in(statement)[: 1 if isinstance(statement, ir.Assign) else None]


def _strings_in(statement: ir.Stmt | None) -> list[str]:
    constants = (e for e in (ir.walk(statement) if statement else ()) if isinstance(e, ir.Constant))
    return [e.value for e in sorted(constants, key=lambda e: e.start) if isinstance(e.value, str)]


def _only_logs_otherwise(read: GlobalRead) -> bool:
    """Whether it is a logger, and importing the module gives the worker another."""
    value = read.owner.attrs.get(read.key, NONE)
    is_logger = all(
        e == External("logging") or (isinstance(e, Obj) and e.maker == _LOGGER)
        for e in alternatives(value)
    )
    is_imported = any(IN_MAIN not in when for when, _ in options(value))
    return is_logger and is_imported and uses.is_logged_to(read.site)


def _lost_seed(child: Process, launch: Launch, hosts: Hosts) -> Iterator[Violation]:
    parent = launch.process
    for draw in child.all(Draw):
        source = draw.source
        if draw.indirect or isinstance(source, Obj) or not source.survives_fork:
            continue
        seeds = [
            seed for seed in parent.all(Seed) if seed.source == source and may_precede(seed, launch)
        ]
        used = any(each.source == source for each in parent.all(Draw))
        reseeded = any(seed.source == source for seed in child.all(Seed))
        if seeds and not any(seed.at_import for seed in seeds) and not used and not reseeded:
            yield Violation(
                draw.site,
                "only the parent is seeded, "
                "so a spawned worker's random numbers differ in each run",
                [
                    did(seeds[-1], "seeds its own generator"),
                    started(launch),
                    did(draw, "draws unseeded"),
                ],
                where_spawned(launch),
                "pass the seed to the worker, and seed there.",
                hosts=hosts,
            )
            return
