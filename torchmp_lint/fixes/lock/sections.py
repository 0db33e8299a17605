"""Groups a process's racing accesses into the critical sections that must each be atomic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...syntax import nodes as ir
from ...timeline.events import Access, Autograd, Event, HandOver, Process, Read, Step, Write
from ...timeline.frames import Site
from ...timeline.happens_before import in_one_pass
from ...timeline.values import Kind, Obj
from ..evidence import Evidence, FixRequest
from ..plan import where
from . import spans
from .entering import compiled_by
from .proof import prove


@dataclass(eq=False)
class CriticalSection:
    """One whole update or read, as statements of one call."""

    accesses: list[Access]
    sites: list[Site]
    requests: set[FixRequest] = field(default_factory=set)
    refusal: str = ""

    @property
    def span(self) -> spans.Span:
        return spans.span_of(self.sites)

    @property
    def writes(self) -> bool:
        return any(
            isinstance(a, Write) or (isinstance(a, Read) and a.updates_statistics)
            for a in self.accesses
        )

    def lift(self) -> bool:
        """Move it out to the statement that makes the call, if there is one."""
        call = self.sites[0].frame.call
        lifted = spans.common_sites([call]) if call is not None else None
        self.sites = lifted or self.sites
        return lifted is not None


def roots(access: Access) -> set[Obj]:
    return {storage.root for storage in access.shared}


def sections_of(
    evidence: Evidence, process: Process, racing: list[Access]
) -> list[CriticalSection]:
    groups: dict[Event, list[Event]] = {access: [access] for access in racing}

    def merged(first: Event, second: Event) -> list[Event]:
        return list(dict.fromkeys([*groups.get(first, [first]), *groups.get(second, [second])]))

    for first, second in _bonds(process, racing):
        group = merged(first, second)
        groups.update(dict.fromkeys(group, group))
    for first, second in _neighbours(racing):
        group = merged(first, second)
        sites = _sites(group)
        # Single tensors that are read one after another are parts of one snapshot.
        partial = all(
            isinstance(e, Read) and not (e.is_forward or e.inputs) for e in (first, second)
        )
        if sites is not None and _is_harmless(evidence, spans.span_of(sites), may_sleep=partial):
            groups.update(dict.fromkeys(group, group))
    distinct = {id(groups[access]): groups[access] for access in racing}
    return [_section(evidence, group, racing) for group in distinct.values()]


def _bonds(process: Process, racing: list[Access]) -> Iterator[tuple[Event, Event]]:
    """Pairs of events that one lock has to cover."""
    for backward in process.all(Autograd):
        yield from ((read, backward) for read in racing if read in backward.graph)
    for access in racing:
        sources = [
            each for each in access.inputs if isinstance(each, Read) and in_one_pass(each, access)
        ]
        for read in sorted(sources, key=lambda each: each.index):
            feeds_write = isinstance(access, Write) and not read.is_forward
            if roots(read) & roots(access) and (read.is_alias or feeds_write):
                yield read, access
    steps = [each for each in racing if isinstance(each, Step)]
    for hand_over in process.all(HandOver):
        for step in steps:
            if (
                step.index > hand_over.index
                and step.storages & hand_over.storages
                and in_one_pass(hand_over, step)
            ):
                yield hand_over, step
                break
    writes = [each for each in racing if isinstance(each, Write) and not isinstance(each, Step)]
    lines: dict[Access, set[ir.Node]] = {}
    for first, second in _successive(writes):
        # A line that comes round again begins another update.
        earlier = lines.get(first, set()) | {first.site.node}
        if second.site.node not in earlier:
            lines[second] = earlier
            yield first, second


def _successive(accesses: Sequence[Access]) -> Iterator[tuple[Access, Access]]:
    for position, first in enumerate(accesses):
        later = (each for each in accesses[position + 1 :] if roots(each) & roots(first))
        second = next((each for each in later if in_one_pass(first, each)), None)
        if second is not None:
            yield first, second


def _neighbours(racing: list[Access]) -> Iterator[tuple[Access, Access]]:
    """Pairs that belong under one lock, unless something slow or unknown lies between them."""
    for first, second in _successive(racing):
        between = racing[racing.index(first) : racing.index(second) + 1]
        if len({isinstance(each, Write) for each in between}) == 1:
            yield first, second


def _sites(group: list[Event]) -> list[Site] | None:
    loops = [loop.site for event in group for loop in event.own_loops if loop.over_parameters]
    return spans.common_sites([*(event.site for event in group), *loops])


def _section(evidence: Evidence, group: list[Event], racing: list[Access]) -> CriticalSection:
    accesses = [each for each in racing if each in group]
    sites = _sites(group)
    if sites is None:
        return CriticalSection(
            accesses,
            [],
            refusal=f"no run of statements holds all of the access at {where(group[0].site)}",
        )
    section = CriticalSection(accesses, sites)
    # A model's own methods also serve its private copies, so the lock belongs with their caller.
    while _is_in_own_method(section):
        inner = section.sites
        if not section.lift() or not _is_harmless(evidence, section.span):
            section.sites = inner
            break
    # Compiled code cannot take the lock, but its caller can.
    while not section.refusal and (compiled := compiled_by(evidence, section.sites[0].frame)):
        if not section.lift():
            assert compiled.function is not None
            section.refusal = f"the lock would be in compiled code, {where(compiled.function.site)}"
    return section


def _is_harmless(evidence: Evidence, span: spans.Span, *, may_sleep: bool = False) -> bool:
    """Whether it is fit to be locked as a whole when its parts would also do."""
    return not evidence.once(_gap, evidence, span, may_sleep)


def _gap(evidence: Evidence, span: spans.Span, may_sleep: bool) -> str:
    return spans.obstacle(evidence, span) or prove(evidence, span, may_sleep=may_sleep).gap


def _is_in_own_method(section: CriticalSection) -> bool:
    receiver = section.sites[0].frame.receiver
    if not isinstance(receiver, Obj):
        return False
    is_locked = any(receiver.root in roots(access) for access in section.accesses)
    return is_locked or receiver.kind is Kind.OPTIMIZER
