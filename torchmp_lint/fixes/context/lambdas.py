"""The smallest cure for a lambda that captures nothing: it becomes a function that pickle finds."""

from __future__ import annotations

import re
from functools import cache
from itertools import count
from pathlib import Path

from ...index.modules import Unit
from ...index.project import Index
from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Launch, Send, Setting
from ...timeline.timeline import Timeline
from ...timeline.values import Class, External, Function, Value
from .. import layout
from ..evidence import Evidence
from ..guard import differences
from ..guard.dependents import top_of
from ..guard.wrapping import is_guard
from ..plan import Plan, Splice
from ..scoping import bound_in, free_names, top_level_at
from .telling import SAVES_HYPERPARAMETERS, Telling

_SAVE_BY_VALUE = re.compile(r"\b(?:cloudpickle|dill)\.dump")
_SEND_BY_VALUE = re.compile(
    r"\b(?:import|from) +(?:cloudpickle|datasets|dill|joblib|multiprocess|pathos|ray)\b"
)
_SET_DEFAULTS = [f"torch.set_default_{each}" for each in ("dtype", "tensor_type", "device")]
"""With a function that pickles, a spawned worker would silently make other tensors."""
_GLOBAL = re.compile(r"\bglobal +([\w, ]+)")
_ASSIGNED_LAMBDA = re.compile(r"# noqa: ?E731\s*\Z")
"""It excuses what the fix takes away."""
_NAMED_FOR_CALLEE = {"Lambda": "transform", "Compose": "transform", "defaultdict": "default"}


class Lambdas:
    """Gives the same name to the same lambda, whichever finding it is lifted for."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._index = evidence, evidence.index
        self._names: dict[tuple[ir.Stmt, str | ir.Code], str] = {}
        self._telling = cache(Telling)

    def lift(self, plan: Plan, timeline: Timeline, launch: Launch) -> bool:
        """False, with no edit made, unless that leaves the launch nothing that pickle refuses."""
        loads = [send.payload for send in timeline.all(Send) if send.launch is launch]
        refused = [each for load in loads for each in load.unpicklable]
        lambdas = [each for each in refused if self._can_lift(timeline, each)]
        others = (each for load in loads for each in load.definitions if not each.is_local)
        if not refused or lambdas != refused or not all(each.at_import for each in others):
            return False
        if any(each.name in _SET_DEFAULTS and not each.at_import for each in timeline.all(Setting)):
            return False
        workers = [child for child, started in timeline.workers if started is launch]
        if differences.as_it_stands(timeline, workers):
            return False
        functions = [each for each in lambdas if isinstance(each, Function)]
        if launch.form is Form.LOADER and any(map(_reads_moving_global, functions)):
            return False
        for function in sorted(functions, key=lambda each: each.code.start):
            self._lift(plan, timeline, function)
        return True

    def _can_lift(self, timeline: Timeline, function: Value) -> bool:
        if not isinstance(function, Function) or function.code.name != "<lambda>":
            return False
        unit, code = function.site.unit, function.code
        if (
            unit.path not in self._index.workspace.targets
            or unit.source.is_notebook
            or unit.path.stem == "__main__"
        ):
            return False
        telling, top = self._telling(timeline), top_level_at(unit, code.start)
        if _is_made_again(top, code) and telling.compares(function):
            return False
        if not _own_name(unit, top, code) and telling.lists_globals(unit):
            return False
        defaults = (each.default for each in code.parameters if each.default is not None)
        return (
            all(isinstance(each, ir.Constant) for each in defaults)
            and free_names(code).isdisjoint(_not_importable(function))
            and not re.search(r"\b__\w|\bsuper\b|#", unit.text(code))
            and not _is_in_f_string(unit, code)
            and not _reads_parents_state(function)
            and not telling.uses_attributes(function)
            and not telling.tries_pickling
            and not self._is_hyperparameter(timeline, function)
            and not (unit is not timeline.entry and self._needs_to_go_by_value(function))
        )

    def _is_hyperparameter(self, timeline: Timeline, function: Function) -> bool:
        """In the other scripts that make it too, but for those that were shown to be idle."""
        savers = self._evidence.once(_saving_hyperparameters, self._index)
        others = self._evidence.scripts_running(function.site.frame.code_id, savers)
        return any(self._telling(each).is_hyperparameter(function) for each in {timeline, *others})

    def _needs_to_go_by_value(self, function: Function) -> bool:
        """cloudpickle and dill send a lambda with its globals, and a module's `def` by its name."""
        values = (function.scope.module.attrs.get(name) for name in free_names(function.code))
        reads_data = any(
            each and not isinstance(each, Function | Class | External) for each in values
        )
        senders = _SEND_BY_VALUE if reads_data else _SAVE_BY_VALUE
        users = self._index.graph.reaching([function.site.unit.path])
        return any(senders.search(self._index.modules.outline(each).text) for each in users)

    def _lift(self, plan: Plan, timeline: Timeline, function: Function) -> None:
        unit, code = function.site.unit, function.code
        top = top_level_at(unit, code.start)
        node = next(e for e in ir.walk(top) if isinstance(e, ir.Lambda) and e.code is code)
        if name := _own_name(unit, top, code):
            start, end = top.start, layout.line_end(unit.source.code, top.end)
            text = _set_apart(unit, start, end, _definition(unit, name, code))
            plan.splices.append(Splice(unit, start, end, text))
            return
        # A pool that is forked earlier would not have the function.
        launching = map(top_of, timeline.main.all(Launch)) if unit is timeline.entry else ()
        earlier = (each for each in launching if each and each.block is top.block)
        below = min([top, *earlier], key=lambda each: each.start)
        first, _ = layout.whole_lines(unit, top.block, *[top.block.statements.index(below)] * 2)
        at = layout.with_comments(unit, top.block.statements[first])
        name = self._name(unit, below, node, is_distinct=self._telling(timeline).compares(function))
        plan.insert(unit, at, _set_apart(unit, at, at, _definition(unit, name, code)))
        plan.replace(unit, node, name)

    def _name(self, unit: Unit, below: ir.Stmt, node: ir.Lambda, *, is_distinct: bool) -> str:
        key = below, node.code if is_distinct else unit.text(node.code)
        if key not in self._names:
            role = _role(top_level_at(unit, node.start), node).strip("_").lower()
            base = f"_{role or 'function'}"
            taken = {name for (top, _), name in self._names.items() if top.block is below.block}
            options = (base if n == 1 else f"{base}_{n}" for n in count(1))
            self._names[key] = next(
                each
                for each in options
                if each not in taken and not re.search(rf"\b{each}\b", unit.source.code)
            )
        return self._names[key]


def _saving_hyperparameters(index: Index) -> set[Path]:
    outline = index.modules.outline
    files = [e for e in index.workspace.files if outline(e).mentions(SAVES_HYPERPARAMETERS)]
    return set(index.graph.reaching(files))


def _reads_parents_state(function: Function) -> bool:
    """absl's flags, or what Hydra knows of the run. A spawned worker has neither."""
    values = map(function.scope.module.attrs.get, free_names(function.code))
    return any(isinstance(e, External) and e.name.startswith(("absl", "hydra")) for e in values)


def _reads_moving_global(function: Function) -> bool:
    """A function may set it between two epochs, and only a fork would pass that on."""
    declared = " ".join(_GLOBAL.findall(function.site.unit.outline.code))
    return not free_names(function.code).isdisjoint(re.findall(r"\w+", declared))


def _is_in_f_string(unit: Unit, code: ir.Code) -> bool:
    """A field that ends in `=` prints its own text."""
    strings = (e for e in ir.walk(top_level_at(unit, code.start)) if isinstance(e, ir.Format))
    return any(each.start < code.start < each.end for each in strings)


def _is_made_again(top: ir.Stmt, code: ir.Code) -> bool:
    repeating = ir.FunctionDef | ir.Lambda | ir.For | ir.While | ir.Comprehension
    return any(
        isinstance(each, repeating)
        and each.start <= code.start < each.end
        and getattr(each, "code", None) is not code
        for each in ir.walk(top)
    )


def _not_importable(function: Function) -> set[str]:
    """The names of the scopes around it, and the globals that a main guard binds."""
    unit, code = function.site.unit, function.code
    guards = (each for each in unit.module.body.statements if is_guard(unit, each))
    found: set[str] = set().union(*map(bound_in, guards))
    for node in ir.walk(top_level_at(unit, code.start)):
        if node.start <= code.start < node.end:
            if isinstance(node, ir.FunctionDef | ir.Lambda) and node.code is not code:
                found |= node.code.names.bound | {each.name for each in node.code.parameters}
            elif isinstance(node, ir.Comprehension):
                found.update(*(free_names(each.target) for each in node.clauses))
    return found


def _role(top: ir.Stmt, node: ir.Lambda) -> str:
    """The nearest word that says what the lambda is for."""
    around = (each for each in ir.walk(top) if each.start <= node.start and node.end <= each.end)
    for each in sorted(around, key=lambda each: (each.end - each.start, isinstance(each, ir.Call))):
        match each:
            case ir.Argument(keyword="args"):
                break
            case ir.Argument(keyword=str(word)):
                return word
            case ir.Assign(targets=[ir.Name(id=word) | ir.Attribute(name=word)]):
                return f"{word}_function" if isinstance(each.value, ir.Call) else word
            case ir.Call(func=ir.Name(id=callee) | ir.Attribute(name=callee)):
                if callee in _NAMED_FOR_CALLEE or re.search("map|apply|submit", callee):
                    return _NAMED_FOR_CALLEE.get(callee, "task")
            case ir.FunctionDef(code=code):
                return next((e.name for e in code.parameters if e.default is node), "function")
            case ir.Stmt():
                break
    return "function"


def _own_name(unit: Unit, top: ir.Stmt, code: ir.Code) -> str:
    match top:
        case ir.Assign(targets=[ir.Name(id=name)], value=ir.Lambda() as node) if node.code is code:
            return name if _only_names(unit, top, node, name) else ""
    return ""


def _only_names(unit: Unit, statement: ir.Assign, node: ir.Lambda, name: str) -> bool:
    """Whether the line is just `name = lambda ...`, and pickle will always find it by that name."""
    code = unit.source.code
    if code[statement.targets[0].end : node.start].strip() != "=":
        return False
    others = (each for each in unit.module.body.statements if each is not statement)
    if name in unit.module.changing or any(name in bound_in(each) for each in others):
        return False
    line = code[layout.line_start(code, statement.start) : layout.line_end(code, statement.end)]
    return _ASSIGNED_LAMBDA.sub("", line).strip() == unit.text(statement)


def _definition(unit: Unit, name: str, code: ir.Code) -> str:
    assert isinstance(code.body, ir.Expr)
    step, body = layout.indent_step(unit), unit.text(code.body)
    parameters = unit.source.code[code.start : code.body.start].partition("lambda")[2]
    if "\n" in body and not ir.is_parenthesised(code.body, body):
        body = f"(\n{step * 2}{body}\n{step})"
    return f"def {name}({parameters.strip().removesuffix(':').strip()}):\n{step}return {body}\n"


def _set_apart(unit: Unit, start: int, end: int, definition: str) -> str:
    """With what makes two blank lines on each side."""
    before, after = unit.source.code[:start], unit.source.code[end:]
    is_commented = before.rstrip("\n").rpartition("\n")[2].startswith("#") and start != end
    above = len(before) - len(before.rstrip("\n")) - 1 if before and not is_commented else 2
    below = len(after) - len(after.lstrip("\n")) if after.strip() else 2
    return "\n" * (2 - above) + definition + "\n" * (2 - below)
