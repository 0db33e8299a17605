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
from ...knowledge.names import RUNTIME
from ...lowering import nodes as ir
from .. import layout
from ..imports import runtime_context
from ..repair import Need, Repair, Scene, Withheld, where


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
        _switch_loader(scene, repair, anchor, call)
        return
    keyword, position = ("context", 4) if name == "Pool" else ("mp_context", 1)
    given = _argument(call, keyword, position) if launch.form is not Form.PROCESS else None
    if given is not None and name == "Pool":
        _use_context(scene, repair, anchor, given)
        return
    _use_context(scene, repair, anchor, call.func, name)
    if given is not None:
        _use_context(scene, repair, anchor, given)


def _argument(call: ir.Call, keyword: str, position: int) -> ir.Expr | None:
    if any(each.stars for each in call.args):
        named = [each.value for each in call.args if each.keyword == keyword]
        if not named:
            raise Withheld("the call's arguments are not all written out")
    positional = [each.value for each in call.args if each.keyword is None and not each.stars]
    return next((each.value for each in call.args if each.keyword == keyword), None) or next(
        iter(positional[position:]), None
    )


def _switch_loader(scene: Scene, repair: Repair, site: Site, call: ir.Call) -> None:
    count = _argument(call, "num_workers", 5)
    if count is None or any(isinstance(each, ir.Call | ir.Walrus) for each in ir.walk(count)):
        raise Withheld(
            "a loader without workers rejects a context, and the count is not a plain name"
        )
    value = runtime_context(scene.project.settings)
    if not isinstance(count, ir.Constant):
        text = site.unit.text(count)
        atom = isinstance(count, ir.Name | ir.Attribute | ir.Subscript)
        value += f" if {text if atom else f'({text})'} > 0 else None"
    repair.needs.append(Need(site.unit, call.start, RUNTIME))
    if (given := _argument(call, "multiprocessing_context", 11)) is not None:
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
