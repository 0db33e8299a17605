"""Globals that are named in code which may run unseen: a callback, an override, a later pass.

Each function gives the reason to doubt a fix, or "" if there is none.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...index.modules import Unit
from ...syntax import nodes as ir
from ...timeline.events import Process, Share
from ...timeline.facts import State
from ...timeline.path_conditions import ALWAYS
from ...timeline.timeline import Timeline
from ...timeline.values import Class, Obj, Scope, marks, objects, reached_from
from ..plan import place_in
from ..scoping import free_names, root_name, targets_in
from .dependents import global_reads

_CHANGE = ("update", "append", "extend", "add", "clear", "pop", "setdefault", "insert", "remove")


def connection(timeline: Timeline, workers: list[Process]) -> str:
    """A lock, a queue or shared memory that the import makes, and would make anew in a worker."""
    modules = _modules(timeline)
    seen = {read.connection for read in global_reads(workers)}
    names = {name for name, held in _connections(modules) if held.isdisjoint(seen)}
    for unit in sorted({each.unit for each in modules}, key=lambda each: each.path):
        if not any(name in unit.source.code for name in names):
            continue
        own = names.intersection(unit.module.names.bound)
        for code in _may_run_unseen(timeline, unit):
            members = {each.name for each in ir.walk(code) if isinstance(each, ir.Attribute)}
            for name in sorted(own & free_names(code) | (names - own) & members):
                return (
                    f"a spawned worker that ran {_place(unit, code)} would silently get "
                    f"its own `{name}`; pass it as an argument first"
                )
    return ""


def change(timeline: Timeline, workers: list[Process]) -> str:
    """To a global of the script's that workers read, by a function that is never seen to run."""
    script = timeline.entry
    reads = (each for each in global_reads(workers) if isinstance(each.owner, Scope))
    names = {str(each.key) for each in reads if script.module.names.bound & {each.key}}
    ran = {frame.function.code for frame in timeline.frames if frame.function}
    for code in _may_run_unseen(timeline, script) if names else ():
        for name in sorted(names & _changed_by(code)) if code not in ran else ():
            return f"a library may call {_place(script, code)}, which changes `{name}`"
    return ""


def _modules(timeline: Timeline) -> set[Scope]:
    ran = {frame.scope.module for frame in timeline.frames}
    named = (each for module in ran for v in module.attrs.values() for each in objects(v))
    return ran | {each for each in named if isinstance(each, Scope) and each.folder is None}


def _connections(modules: set[Scope]) -> Iterator[tuple[str, set[Obj]]]:
    """The globals and the attributes of classes that hold any, each with those."""
    values = (value for module in modules for value in module.attrs.values())
    for holder in (*modules, *(each for each in values if isinstance(each, Class))):
        for name, value in holder.attrs.items():
            if held := set(filter(_connects, reached_from([value]))):
                yield str(name), held


def _connects(value: Obj) -> bool:
    is_shared = any(isinstance(e, Share) for e in marks(value.state.get(State.SHARED), ALWAYS))
    return value.at_import and (value.connects_processes or is_shared)


def _may_run_unseen(timeline: Timeline, unit: Unit) -> Iterator[ir.Code]:
    """All but the plain functions whose every mention is a call that the main process makes."""
    nodes = list(ir.walk(unit.module.body))
    called = {call.func for frame in timeline.frames_of_main for call, _, _ in frame.calls}
    theirs = (each for child, _ in timeline.workers for each in timeline.frames_of(child))
    in_workers = {frame.function.code for frame in theirs if frame.function}
    handed_on = {each.id for each in nodes if isinstance(each, ir.Name) and each not in called}
    for node in nodes:
        if isinstance(node, ir.FunctionDef):
            is_plain = node.block is unit.module.body and not node.decorators
            if not is_plain or node.code.name in handed_on or node.code in in_workers:
                yield node.code
        elif isinstance(node, ir.Lambda):
            yield node.code


def _changed_by(code: ir.Code) -> set[str | None]:
    changed: list[ir.Expr] = []
    for node in ir.walk(code.body):
        match node:
            case ir.Assign() | ir.AugAssign():
                changed += targets_in(node)
            case ir.Call(func=ir.Attribute(name=name) as method) if name in _CHANGE:
                changed.append(method)
    return set(map(root_name, changed)) & (free_names(code) | code.names.globals)


def _place(unit: Unit, code: ir.Code) -> str:
    return place_in(unit.path, unit.source.code, code.start)
