"""Asks the rules about a Timeline, and turns their violations into findings."""

from __future__ import annotations

from ..diagnostics.finding import Finding, Severity, TraceStep
from ..rules import RULES
from ..rules.catalogue import Rule, TracePoint, Violation
from ..rules.configured import (
    NEEDS_OTHER_VALUE,
    configuration_behind,
    needs_other_choice,
    options_against,
)
from ..rules.provisos import qualified
from ..settings.hosts import Hosts
from ..syntax import nodes as ir
from ..timeline.frames import Site
from ..timeline.platforms import hosts_where
from ..timeline.timeline import Timeline
from .excerpts import excerpt


def violations_in(timeline: Timeline) -> list[tuple[Rule, Violation]]:
    found = [
        (rule, qualified(violation, rule))
        for rule in RULES.values()
        for violation in (rule.check(timeline) if rule.check else ())
        # What was skipped may have held the lock, the seed or the copy that makes it right.
        if not timeline.is_past_budget(violation.at)
        if _bites_on(violation, timeline.settings.hosts)
        if not needs_other_choice(timeline, violation)
    ]
    hidden = {
        (code, thing)
        for rule, violation in found
        if not violation.near_miss
        for code in rule.hides
        for thing in violation.about
    }
    return [
        (rule, violation)
        for rule, violation in found
        if not any((rule.code, thing) in hidden for thing in violation.about)
    ]


def _bites_on(violation: Violation, hosts: Hosts) -> bool:
    for point in violation.trace:
        hosts = hosts_where(point.path, hosts)
    return not hosts.isdisjoint(violation.hosts)


def _step(point: TracePoint, finding: Site) -> TraceStep:
    role = point.role or ("child" if point.process.launch else "parent")
    # The import that ran a `def` says nothing about what the function does.
    sites = [point.site] if isinstance(point.site.node, ir.Code) else point.site.stack()
    # What a caller outside the project does has no line of its own.
    sites = [each for each in sites if each.node.end] or [finding]
    return TraceStep(point.process.number, role, tuple(map(excerpt, sites)), point.note)


def _configured(violation: Violation) -> list[TraceStep]:
    options = map(excerpt, options_against(violation))
    lines = configuration_behind(violation) | dict.fromkeys(options, NEEDS_OTHER_VALUE)
    return [TraceStep(0, "config", (line,), note) for line, note in lines.items()]


def finding_of(timeline: Timeline, rule: Rule, violation: Violation) -> Finding:
    is_error = not violation.near_miss and _bites_on(violation, timeline.settings.usual_hosts)
    own_help = violation.launch and violation.launch.launcher.help_for(rule.code)
    steps = (_step(each, violation.at) for each in violation.trace)
    return Finding(
        rule.code,
        rule.name,
        violation.message,
        excerpt(violation.at).location,
        (*_configured(violation), *steps),
        violation.bites,
        own_help or violation.help,
        near_miss=violation.near_miss,
        severity=Severity.ERROR if is_error else Severity.WARNING,
    )
