"""Qualifies a violation by what is known of the launches that it depends on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..source.commands import WORKER_OPTION
from ..syntax import nodes as ir
from ..timeline.crashes import crash_before
from ..timeline.events import JoinGroup, Launch, Process, Workers
from ..timeline.frames import Site
from ..timeline.path_conditions import ALWAYS, Condition
from ..timeline.values import changed_settings
from .catalogue import Rule, Violation

_DISTRIBUTED = "TMP6"


def launches_behind(violation: Violation) -> list[Launch]:
    """Its own launch, those that its trace shows, and those that lead to its processes."""
    found = [violation.launch] if violation.launch else []
    found += [each for point in violation.trace for each in _ancestry(point.process)]
    # One line may launch in several ways, of which the trace's processes have named theirs.
    named = {each.site for each in found}
    shown = (point.launch for point in violation.trace if point.launch)
    found += [each for each in shown if each.site not in named]
    return list(dict.fromkeys(found))


def qualified(violation: Violation, rule: Rule) -> Violation:
    violation = _with_proviso(violation, launches_behind(violation))
    return _behind_crash(_on_several_gpus(violation, rule), rule)


def _behind_crash(violation: Violation, rule: Rule) -> Violation:
    """It is only a near miss while an unrelated bug or a check ends the program first."""
    places = [(point.process, point.site) for point in violation.trace]
    places += [(each.handle.process, each.handle.site) for each in launches_behind(violation)]
    crash = crash_before(places, facts_of(violation), has_ranks=rule.code.startswith(_DISTRIBUTED))
    if crash is None:
        return violation
    unit, start = crash.site.unit, crash.site.node.start
    place = f"{unit.path.name}:{unit.source.location(start, start).start.row}"
    message = f"{violation.message} (but {place} raises first: {crash.reason})"
    return replace(violation, message=message, near_miss=True)


def _on_several_gpus(violation: Violation, rule: Rule) -> Violation:
    """Where nothing asks for ranks, only code that tests its rank is meant to have them."""
    process = violation.trace[0].process if rule.code.startswith(_DISTRIBUTED) else None
    if not (process and process.group and all(e.is_presumed for e in process.all(JoinGroup))):
        return violation
    tests = {each.site for each in process.group.partings if each.is_by_rank}
    return replace(
        violation,
        message=f"{violation.message}, when devices is above 1",
        near_miss=violation.near_miss or tests.isdisjoint(each.site for each in violation.trace),
    )


def facts_of(violation: Violation) -> Condition:
    """What holds in a run that has the fault. Where its steps differ on a test, nothing does."""
    met = ALWAYS.union(*(point.path for point in violation.trace))
    several = violation.launch.several if violation.launch and violation.needs_several else ALWAYS
    return frozenset(each for each in met if each.negated() not in met) | several


def _with_proviso(violation: Violation, launches: list[Launch]) -> Violation:
    """Say so if it takes workers, or a dataset, that the program may not have."""
    if guess := next((each.guess for each in launches if each.guess), None):
        violation = replace(violation, message=f"{violation.message}, if the dataset is `{guess}`")
    if any(map(_is_off_by_default, launches)):
        message = f"{violation.message}, when the count of workers is above 0 (it defaults to 0)"
        return replace(violation, message=message, near_miss=True)
    uncertain = (each for each in launches if each.workers is not Workers.SOME)
    doubtful = [each for each in uncertain if not _is_incidental(each, violation)]
    if not doubtful:
        return violation
    row = doubtful[0].launcher
    defaults = {Workers.NONE_BY_DEFAULT: int(row.serial), Workers.UNSET: None}
    off = [f" (it defaults to {defaults[e.workers]})" for e in doubtful if e.workers in defaults]
    proviso = f"when {row.workers} is above {int(violation.needs_several or row.serial)}"
    return replace(
        violation,
        message=f"{violation.message}, {proviso}{off[0] if off else ''}",
        near_miss=violation.near_miss or bool(off),
    )


def _is_off_by_default(launch: Launch) -> bool:
    """Whether the program's own test of a count, such as `if args.workers:`, passes it by."""
    tested = changed_settings(launch.path) if launch.workers is Workers.SOME else ()
    counts = (each.declared for each in tested if type(each.default) is int and not each.default)
    return any(site and any(map(WORKER_OPTION.fullmatch, _spellings(site))) for site in counts)


def _spellings(option: Site) -> list[str]:
    given = option.node.args if isinstance(option.node, ir.Call) else []
    return [str(each.value.value) for each in given if isinstance(each.value, ir.Constant)]


def _is_incidental(launch: Launch, violation: Violation) -> bool:
    """Whether the fault lies wholly in code that the caller runs itself if there is no worker."""
    return (
        launch.launcher.serial
        and violation.launch not in (None, launch)
        and all(launch in _ancestry(point.process) for point in violation.trace)
    )


def _ancestry(process: Process) -> Iterator[Launch]:
    while process.launch is not None:
        yield process.launch
        process = process.launch.process
