"""The edits that take a launch, and its locks and queues, from the runtime's context."""

from __future__ import annotations

from ...analysis.events import (
    Form,
    Launch,
    MakePrimitive,
    Payload,
    Site,
    Start,
)
from ...analysis.timeline import Timeline
from ...analysis.values import Obj
from ...knowledge.names import RUNTIME
from ...lowering import nodes as ir
from .. import layout
from ..imports import runtime_context
from ..repair import Need, Repair, Scene, Withheld, where

_NOT_WRITTEN_OUT = "the call's arguments are not all written out"


def anchor_of(launch: Launch) -> Site:
    """The code that chooses the context: a call, or the base of a subclass."""
    cls = launch.handle.cls
    return (
        cls.base_site
        if cls and cls.base_site and launch.form is Form.PROCESS
        else launch.handle.site
    )


def _use_context(scene: Scene, repair: Repair, site: Site, node: ir.Node, member: str = "") -> None:
    context = runtime_context(scene.project.settings)
    repair.replace(site.unit, node, f"{context}.{member}" if member else context)
    repair.needs.append(Need(site.unit, node.start, RUNTIME))


def _plain_call(scene: Scene, site: Site) -> tuple[ir.Call, str]:
    name = scene.library_name(site)
    if name is None or not isinstance(site.node, ir.Call):
        raise Withheld(f"what {where(site)} calls is not always the same library class")
    return site.node, name.rpartition(".")[2]


def switch(scene: Scene, repair: Repair, launch: Launch, anchor: Site) -> None:
    if anchor is not launch.handle.site:
        _use_context(scene, repair, anchor, anchor.node, "Process")
        return
    call, name = _plain_call(scene, anchor)
    if launch.form is Form.LOADER:
        _switch_loader(scene, repair, launch.handle, call)
        return
    if launch.form is not Form.PROCESS and any(each.stars for each in call.args):
        raise Withheld(_NOT_WRITTEN_OUT)
    keyword, position = ("context", 4) if name == "Pool" else ("mp_context", 1)
    given = _argument(call, keyword, position) if launch.form is not Form.PROCESS else None
    if given is not None and name == "Pool":
        _use_context(scene, repair, anchor, given)
        return
    _use_context(scene, repair, anchor, call.func, name)
    if given is not None:
        _use_context(scene, repair, anchor, given)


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


def _switch_loader(scene: Scene, repair: Repair, loader: Obj, call: ir.Call) -> None:
    site, given = loader.site, _argument(call, "multiprocessing_context", 11)
    hidden = given is None and "multiprocessing_context" in loader.attrs
    if hidden or not loader.exact or any(each.stars == "*" for each in call.args):
        raise Withheld(_NOT_WRITTEN_OUT)
    value = runtime_context(scene.project.settings)
    if test := _has_workers(site, call):
        value += f" if {test} else None"
    repair.needs.append(Need(site.unit, call.start, RUNTIME))
    if given is not None:
        repair.replace(site.unit, given, value)
        return
    code, last = site.unit.source.code, call.args[-1]
    own_line = not code[layout.line_start(code, last.start) : last.start].strip()
    gap = "\n" + layout.indentation(code, last.start) if own_line else " "
    repair.insert(site.unit, last.end, f",{gap}multiprocessing_context={value}")


def switch_primitives(scene: Scene, repair: Repair, timeline: Timeline, load: Payload) -> None:
    for making in timeline.all(MakePrimitive):
        spawning = all(
            start in (Start.SPAWN, Start.FORKSERVER, Start.RUNTIME) for _, start in making.starts
        )
        if making.primitive in load.objects and not spawning:
            call, name = _plain_call(scene, making.site)
            _use_context(scene, repair, making.site, call.func, name)
