"""The edits that take a launch, and its locks and queues, from the runtime's context."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from ...settings.launchers import Form, Start
from ...settings.schema import RUNTIME
from ...syntax import nodes as ir
from ...timeline.events import Launch, MakePrimitive, Payload
from ...timeline.frames import Site
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj, objects
from .. import layout
from ..choices import choice_of_name
from ..constructors import plain_call
from ..evidence import Evidence
from ..imports import runtime_context
from ..plan import Need, Plan, Withheld, where

_TRAILING_COMMENT = re.compile(r"[ \t]*(,?)[ \t]*#.*(?=\n\s*[)#])")
_CONTEXT = "multiprocessing_context"
_NOT_WRITTEN_OUT = "the call's arguments are not all written out"


def anchor_of(launch: Launch) -> Site:
    """The code that chooses the context: a call, or the base of a subclass."""
    cls = launch.handle.cls
    return (
        cls.base_site
        if cls and cls.base_site and launch.form is Form.PROCESS
        else launch.handle.site
    )


def _use_context(
    evidence: Evidence, plan: Plan, site: Site, node: ir.Node, member: str = ""
) -> None:
    context = runtime_context(evidence.index.settings)
    plan.replace(site.unit, node, f"{context}.{member}" if member else context)
    plan.needs.append(Need(site.unit, node.start, RUNTIME))


def _plain_call(evidence: Evidence, plan: Plan, site: Site, made: Obj) -> tuple[ir.Call, str]:
    if (found := plain_call(evidence, plan, site, made)) is None:
        raise Withheld(f"what {where(site)} calls is not always the same library class")
    return found


def switch(evidence: Evidence, plan: Plan, launch: Launch, anchor: Site) -> None:
    if anchor is not launch.handle.site:
        for timeline in evidence.timelines_running(anchor.frame.code_id):
            if choice := choice_of_name(timeline, launch.handle.maker):
                raise Withheld(f"a setting may choose the base class ({where(choice.site)})")
        _use_context(evidence, plan, anchor, anchor.node, "Process")
        return
    call, name = _plain_call(evidence, plan, anchor, launch.handle)
    if launch.form is Form.LOADER:
        _switch_loader(evidence, plan, launch.handle, call)
        return
    if launch.form is not Form.PROCESS and any(each.stars for each in call.args):
        raise Withheld(_NOT_WRITTEN_OUT)
    keyword, position = ("context", 4) if name == "Pool" else ("mp_context", 1)
    given = _argument(call, keyword, position) if launch.form is not Form.PROCESS else None
    if given is not None and name == "Pool":
        _use_context(evidence, plan, anchor, given)
        return
    _use_context(evidence, plan, anchor, call.func, name)
    if given is not None:
        _use_context(evidence, plan, anchor, given)
    growth = len(f"{runtime_context(evidence.index.settings)}.{name}") - len(
        anchor.unit.text(call.func)
    )
    if layout.would_overflow(anchor, growth):
        layout.one_argument_a_line(plan, anchor.unit, call)


def _argument(call: ir.Call, keyword: str, position: int) -> ir.Expr | None:
    positional = [each.value for each in call.args if each.keyword is None and not each.stars]
    named = [each.value for each in call.args if each.keyword == keyword]
    return next(iter(named + positional[position:]), None)


def _has_workers(site: Site, call: ir.Call) -> str:
    """A test that the loader has workers, or "" if it always has."""
    count = _argument(call, "num_workers", 5)
    spread = [each.value for each in call.args if each.stars]
    source = count or (spread[0] if len(spread) == 1 else None)
    if source is None or any(isinstance(each, ir.Call | ir.Walrus) for each in ir.walk(source)):
        raise Withheld(
            "a loader without workers rejects a context, and the count is not a plain name"
        )
    text = site.unit.text(source)
    text = text if isinstance(source, ir.Name | ir.Attribute | ir.Subscript) else f"({text})"
    if count is None:
        return f'{text}.get("num_workers")'
    return "" if isinstance(count, ir.Constant) else f"{text} > 0"


def _made_by(evidence: Evidence, site: Site) -> Iterator[Obj]:
    """In any run of the line, with workers or without."""
    for timeline in evidence.timelines_running(site.frame.code_id):
        for call, _, result in (each for frame in timeline.frames for each in frame.calls):
            yield from objects(result, Kind.LOADER) if call is site.node else ()


def _switch_loader(evidence: Evidence, plan: Plan, loader: Obj, call: ir.Call) -> None:
    site, given = loader.site, _argument(call, _CONTEXT, 11)
    loaders = [loader, *_made_by(evidence, site)]
    hidden = given is None and any(_CONTEXT in each.attrs for each in loaders)
    if hidden or not all(e.exact for e in loaders) or any(each.stars == "*" for each in call.args):
        raise Withheld(_NOT_WRITTEN_OUT)
    value = runtime_context(evidence.index.settings)
    if test := _has_workers(site, call):
        value += f" if {test} else None"
    plan.needs.append(Need(site.unit, call.start, RUNTIME))
    if given is not None:
        plan.replace(site.unit, given, value)
        return
    code, last = site.unit.source.code, call.args[-1]
    on_own_line = partial(layout.keyword_argument, site.unit, _CONTEXT, value)
    added, indent = f", multiprocessing_context={value}", layout.indentation(code, last.start)
    if layout.would_overflow(site, len(added)):
        keyword = on_own_line(indent + layout.indent_step(site.unit))
        layout.one_argument_a_line(plan, site.unit, call, keyword)
        return
    if layout.line_start(code, last.start) <= call.func.end:
        plan.insert(site.unit, last.end, added)
    elif comment := _TRAILING_COMMENT.match(code, last.end):
        plan.insert(site.unit, last.end, "" if comment[1] else ",")
        plan.insert(site.unit, comment.end(), f"\n{indent}{on_own_line(indent)},")
    else:
        plan.insert(site.unit, last.end, f",\n{indent}{on_own_line(indent)}")


def switch_primitives(evidence: Evidence, plan: Plan, timeline: Timeline, load: Payload) -> None:
    for making in timeline.all(MakePrimitive):
        spawning = all(
            start in (Start.SPAWN, Start.FORKSERVER, Start.RUNTIME) for _, start in making.starts
        )
        if making.primitive in load.objects and not spawning:
            call, name = _plain_call(evidence, plan, making.site, making.primitive)
            _use_context(evidence, plan, making.site, call.func, name)
