"""What a rule is, and what it reports."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from ..settings.hosts import ALL_HOSTS, Hosts
from ..timeline.events import Event, Launch, Process
from ..timeline.frames import Site
from ..timeline.path_conditions import ALWAYS, Condition
from ..timeline.races import Race
from ..timeline.timeline import Timeline


class FixKind(str, Enum):
    """In the order in which one run applies them."""

    GUARD = "guard"
    CONTEXT = "context"
    DETACH = "detach"
    SHARE_CUDA = "share_cuda"
    LOCK = "lock"
    SAME_CONTEXT = "same context"
    COMMA = "comma"
    SHARE_MEMORY = "share_memory"
    KEEP_SHARING = "keep sharing"
    CLONE = "clone"
    COPY = "copy"
    INNER_MODULE = "inner module"
    SORTED = "sorted"
    KEEP_RESULT = "keep result"
    CALL_WRAPPER = "call wrapper"
    SET_EPOCH = "set_epoch"
    ORDER_FILES = "order files"


@dataclass(frozen=True)
class TracePoint:
    """A step of a trace."""

    process: Process
    site: Site
    note: str
    role: str = ""
    path: Condition = ALWAYS
    launch: Launch | None = None
    """Set if the step is the start of workers."""


@dataclass(frozen=True, eq=False)
class Violation:
    at: Site
    message: str
    trace: Sequence[TracePoint]
    bites: str
    help: str
    near_miss: bool = False
    about: frozenset[object] = frozenset()
    """A rule hides the faults of another that are about any of the same things."""
    launch: Launch | None = None
    event: Event | None = None
    races: Sequence[Race] = ()
    hosts: Hosts = ALL_HOSTS
    """Where it bites, if the program gets there. A rule about forks need not say."""
    needs_several: bool = False
    """Whether it takes more than one worker."""


Check = Callable[[Timeline], Iterator[Violation]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    page: str
    """Markdown. Its first paragraph is the summary."""
    fix: str | None = None
    hides: tuple[str, ...] = ()
    check: Check | None = None
    once_per_file: bool = False
    """Whether all its violations in one file are one fault, which is reported at the first."""

    @property
    def summary(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())


REGISTERED: dict[str, Rule] = {}


def rule(
    code: str,
    name: str,
    *,
    fix: FixKind | None = None,
    hides: tuple[str, ...] = (),
    once_per_file: bool = False,
) -> Callable[[Check], Check]:
    """Register a check. Its docstring is the rule's page."""

    def register(check: Check) -> Check:
        page = inspect.cleandoc(check.__doc__ or name)
        REGISTERED[code] = Rule(
            code, name, page, fix.value if fix else None, hides, check, once_per_file
        )
        return check

    return register
