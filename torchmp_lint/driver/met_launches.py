"""How far one program got with each launch that it met."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..index.modules import CodeId, Unit
from ..settings.launchers import Form, Start
from ..source.tokens import closing_bracket
from ..syntax import nodes as ir
from ..timeline.events import Framework, JoinGroup, Launch, Obstacle, PossibleLaunch, Process
from ..timeline.frames import Site
from ..timeline.timeline import Timeline
from ..timeline.values import VAGUE, External, Function, Kind, Obj, objects
from .coverage import Coverage
from .excerpts import excerpt, excerpt_between
from .launch_sites import LaunchSites


def coverage_of(timeline: Timeline, sites: LaunchSites) -> Coverage:
    launches = {(excerpt(site), obstacle) for site, obstacle in _met(timeline, sites)}
    evaluated = set()
    for frame in timeline.frames:
        if not (ends := sites.by_end(frame.unit)):
            continue
        for node, callee, result in frame.calls:
            if (site := ends.get(_end_of(frame.unit, node))) is None:
                continue
            evaluated.add((frame.unit.path, site.end))
            if site.is_method and objects(callee, *VAGUE) and objects(result, *VAGUE):
                at = excerpt_between(frame.unit.source, node.start, node.end)
                launches.add((at, Obstacle.UNKNOWN_START_METHOD))
    without_dataset = dict.fromkeys(
        excerpt(each.handle.site).location
        for each in timeline.all(Launch)
        if each.form is Form.LOADER and each.obstacle is Obstacle.UNKNOWN_TARGET
    )
    return Coverage(frozenset(launches), frozenset(evaluated), tuple(without_dataset))


def _end_of(unit: Unit, call: ir.Call) -> int:
    """Short of any parentheses around it."""
    if call.start == call.func.start:
        return call.end
    text = unit.outline.text
    return closing_bracket(text, text.index("(", call.func.end))


def unfinished(timeline: Timeline, sites: LaunchSites, coverage: Coverage) -> frozenset[CodeId]:
    """The functions whose launches may be followed further if they are run by themselves."""
    by_obstacle: dict[Obstacle | None, set[CodeId]] = defaultdict(set)
    for site, obstacle in _met(timeline, sites):
        by_obstacle[obstacle].add(site.frame.code_id)
    passed_over = {
        frame.code_id
        for frame in timeline.frames
        for site in (sites.by_end(frame.unit).values() if frame.function else ())
        if site.has_row and (frame.unit.path, site.end) not in coverage.evaluated
        if (function := frame.unit.outline.function_at(frame.code_id.offset))
        and function.start < site.end <= function.end
    }
    stopped = passed_over | by_obstacle[Obstacle.NOT_STARTED] | by_obstacle[Obstacle.UNKNOWN_TARGET]
    # Without its caller, a launch that has been followed would lose its start method or its ranks.
    dependent = {
        each.handle.site.frame.code_id for each in timeline.all(Launch) if _is_set_up(each)
    }
    dependent |= {each.site.frame.code_id for each in timeline.all(JoinGroup)}
    settled = by_obstacle[None] - (passed_over - dependent)
    return frozenset(by_obstacle[Obstacle.TOO_LATE] | (stopped - settled))


def _is_set_up(launch: Launch) -> bool:
    is_plain = all(start is Start.DEFAULT for _, start in launch.starts)
    return not is_plain or launch.process.group is not None


def _met(timeline: Timeline, sites: LaunchSites) -> Iterator[tuple[Site, Obstacle | None]]:
    yield from ((each.handle.site, _obstacle(each, sites)) for each in timeline.all(Launch))
    possible = {each.site.node for each in timeline.all(PossibleLaunch)}
    for join in timeline.all(JoinGroup):
        # Such a call may stand for a loader too, which has to be followed in its own right.
        if not (join.framework is Framework.TRANSFORMERS and join.site.node in possible):
            yield join.site, None
    for each in timeline.all(PossibleLaunch):
        if not _is_unused(each.site):
            yield each.site, each.obstacle


def _is_known(worker: Process, sites: LaunchSites) -> bool:
    """A library's function is known by its name, though no library is read."""
    target = worker.target
    while isinstance(target, Obj) and target.kind is Kind.PARTIAL:
        target = target.attrs["func"]
    return worker.resolved or (isinstance(target, External) and sites.is_library(target.name))


def _obstacle(launch: Launch, sites: LaunchSites) -> Obstacle | None:
    if launch.obstacle is Obstacle.TOO_LATE:
        return launch.obstacle
    children = [each for each in launch.process.children if each.launch is launch]
    has_no_task = launch.form.takes_tasks and not children and not _is_unused(launch.handle.site)
    if has_no_task or (children and not any(_is_known(each, sites) for each in children)):
        return Obstacle.UNKNOWN_TARGET
    if launch.starts and all(start is Start.UNKNOWN for _, start in launch.starts):
        return Obstacle.UNKNOWN_START_METHOD
    return launch.obstacle


def _is_unused(site: Site) -> bool:
    """Whether what a call makes goes to a local variable that its function never reads."""
    match site.statement, site.frame.function:
        case ir.Assign(targets=[ir.Name(id=name) as target], value=value), Function(code=code):
            uses = (each for each in ir.walk(code.body) if isinstance(each, ir.Name))
            return (
                value is site.node
                and name not in code.names.globals | code.names.nonlocals
                and all(each is target or each.id not in (name, "locals") for each in uses)
            )
    return False
