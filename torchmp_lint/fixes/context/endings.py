"""How processes end: a spawned worker runs exit handlers, and has a helper that outlives it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...syntax import nodes as ir
from ...timeline import uses
from ...timeline.frames import Frame, Site
from ..plan import Plan, where
from .parent import Parent

_ACT_AT_EXIT = ("atexit.register", "weakref.finalize")
_DELETED_AT_EXIT = ("tempfile.TemporaryDirectory", "tempfile.NamedTemporaryFile")
_WAIT_FOR_ANY = ("os.wait", "os.wait3", "os.waitid")


def check(plan: Plan, parent: Parent) -> None:
    theirs = parent.worker_frames
    for site in filter(_acts_at_exit, _calls_in(theirs)):
        plan.doubt(f"a spawned worker would clean up after {where(site)}, as a forked one does not")
    for site in filter(_may_wait_for_all_children, _calls_in(parent.timeline.frames_of_main)):
        plan.doubt(f"{where(site)} would find another child, the resource tracker of spawn")


def _calls_in(frames: Iterable[Frame]) -> Iterator[Site]:
    return (Site(frame, None, call) for frame in frames for call, _, _ in frame.calls)


def _acts_at_exit(site: Site) -> bool:
    if site.library_name not in _DELETED_AT_EXIT:
        return site.library_name in _ACT_AT_EXIT
    is_kept = "delete=False" in site.unit.text(site.node).replace(" ", "")
    return not (is_kept or isinstance(uses.parent(site), ir.WithItem))


def _may_wait_for_all_children(site: Site) -> bool:
    match site.node:
        case ir.Call(func=ir.Attribute(name="children")):
            is_psutils = "psutil.Process" in site.frame.library_calls.values()
            return is_psutils and ".wait" in site.unit.source.code
        case ir.Call(args=[first, *_]) if site.library_name == "os.waitpid":
            return site.unit.text(first) in ("-1", "0")
    return site.library_name in _WAIT_FOR_ANY
