"""Gathers a script's work under as few guards as its order allows."""

from __future__ import annotations

import builtins
import re
import sys
from collections import Counter
from collections.abc import Collection

from ...models.tables.call_effects import Product, behaviour_of
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import Assignment, Event, Opaque, Setting, Unfollowed
from ...timeline.values import Class, Const, External, Function, Scope, alternatives
from .. import scoping
from .dependents import top_at
from .top_level import TopLevel
from .wrapping import Run, can_join

_EXITS = ("sys.exit", "builtins.exit", "builtins.quit", "os._exit")
_MENTIONS_EXIT = re.compile(r"\b(_?exit|quit)\(|\bSystemExit\b")
_LISTS_NAMES = re.compile(r"(dir|vars|locals)\(\s*\)")
# Their attributes are the state of the process.
_STATEFUL = ("sys", "os")
_READ_FLAGS = ("add_argument", "add_argument_group", "set_defaults", "parse_args")
_BEHIND_FLAGS = ("sys.argv", "os.chdir", "argparse.ArgumentParser")
# With these, defining a class does more than bind its name.
_CLASS_HOOKS = re.compile(r"__subclasses__|__init_subclass__|metaclass")
_PLAIN_DECORATORS = re.compile(
    r"(\w+\.)*(dataclass|staticmethod|classmethod|property|setter|abstractmethod|contextmanager"
    r"|cache|lru_cache|cached_property|no_grad|inference_mode)(\([\w=, ]*\))?"
)


def guarded_by(runs: list[Run]) -> set[ir.Stmt]:
    return {each for run in runs for each in run.guarded}


def in_place(script: TopLevel, work: Collection[ir.Stmt]) -> list[Run]:
    """Guards for these statements alone. Nothing moves."""
    runs = [Run()]
    for statement in script.statements:
        if statement in work or can_join(script.unit, statement):
            runs[-1].guarded.append(statement)
        elif runs[-1].guarded:
            runs.append(Run())
    return [run for run in runs if any(each in work for each in run.guarded)]


def arranged(script: TopLevel, work: set[ir.Stmt], inert: set[ir.Stmt]) -> list[Run]:
    """What has to stay at module level moves above the guard, if nothing can tell."""
    runs, names, exiting = [Run()], _Names(script), _exiting(script)
    passed = _Passed(script, names)
    for statement in script.statements:
        run = runs[-1]
        is_inside = statement in work or can_join(script.unit, statement)
        if is_inside or (run.guarded and statement in inert):
            run.guarded.append(statement)
            passed.add(statement, exits=statement in exiting)
        elif run.guarded and passed.can_be_overtaken_by(statement):
            run.raised.append(statement)
        elif run.guarded:
            runs.append(Run())
            passed = _Passed(script, names)
    runs = [run for run in runs if not work.isdisjoint(run.guarded)]
    for run in runs:
        while run.guarded[-1] in inert:
            run.guarded.pop()
        run.raised[:] = [each for each in run.raised if each.start < run.guarded[-1].start]
        if not run.raised:
            run.guarded[:0] = _rest_of_paragraph(script, run.guarded[0], inert)
    return runs


def _exiting(script: TopLevel) -> set[ir.Stmt | None]:
    """The statements that may end the program on purpose, at any depth of calls."""
    unit = script.unit
    found: set[ir.Stmt | None] = {
        each for each in script.statements if _MENTIONS_EXIT.search(unit.text(each))
    }
    for frame in script.timeline.frames_of(script.timeline.main):
        text = frame.unit.body_text(frame.function.code) if frame.function else ""
        if frame.call and _MENTIONS_EXIT.search(text):
            found.add(top_at(frame.call))
    return found


def _rest_of_paragraph(script: TopLevel, first: ir.Stmt, inert: set[ir.Stmt]) -> list[ir.Stmt]:
    """The inert statements that come between a comment and the work that it is about."""
    code, end = script.unit.source.code, script.position[first]
    for position in range(end, 0, -1):
        above, below = script.statements[position - 1 : position + 1]
        between = code[above.end : below.start].split("\n")[1:-1]
        if between:
            return script.statements[position:end] if between[-1].startswith("#") else []
        if above not in inert:
            break
    return []


class _Names:
    """What is known of the script's globals."""

    def __init__(self, script: TopLevel) -> None:
        self._scope = script.timeline.frames[0].scope
        self._changing = script.unit.module.changing
        self._binders = Counter(n for each in script.statements for n in scoping.bound_in(each))
        self.kept: set[str] = set().union(*map(scoping.bound_in, script.kept))
        self.has_class_hooks = bool(_CLASS_HOOKS.search(script.unit.source.code))
        units = {frame.unit for frame in script.timeline.frames}
        self.imports_class_hooks = any(_CLASS_HOOKS.search(each.source.code) for each in units)
        self._has_fallbacks = "NameError" in script.unit.source.code or any(
            map(_is_star_import, script.statements)
        )
        self.first_import: dict[str, int] = {}
        for each in script.statements:
            for package in _packages(each):
                self.first_import.setdefault(package, each.start)

    def is_rebound(self, name: str) -> bool:
        """Whether the name may mean something else before its statement has run."""
        is_shadowing = hasattr(builtins, name) or self._has_fallbacks
        return self._binders[name] > 1 or name in self._changing or is_shadowing

    def is_mutable(self, name: str, *, classes: bool) -> bool:
        fixed = (Const, External, Function) if classes else (Const, External, Function, Class)
        if (value := self._scope.attrs.get(name)) is None:
            return name in self._binders  # It has been deleted.
        return not all(isinstance(each, fixed) for each in alternatives(value))

    def is_library(self, name: str) -> bool:
        return isinstance(self._scope.attrs.get(name), External)

    def module_of(self, name: str) -> str:
        value = self._scope.attrs.get(name)
        return value.name.partition(".")[0] if isinstance(value, External) else ""

    def is_stateful(self, name: str) -> bool:
        return self.module_of(name) in _STATEFUL


class _Passed:
    """The statements under one guard so far, which a later one would have to move above."""

    def __init__(self, script: TopLevel, names: _Names) -> None:
        self._script, self._names = script, names
        self._bound: set[str] = set()
        self._named: set[str] = set()
        self._reached: set[str] = set()
        """Also those that its functions may use."""
        self._effect = Effect.NONE
        self._reaches_mutable = self._changes_class = self._may_exit = False
        self._only_reads_flags = True

    def add(self, statement: ir.Stmt, *, exits: bool) -> None:
        script = self._script
        self._may_exit |= exits
        if any(map(self._names.is_stateful, _stored_into(statement))):
            self._effect |= Effect.CONFIGURE
        named = scoping.free_names(statement, into_functions=False)
        self._bound |= scoping.bound_in(statement)
        self._named |= named
        fresh = script.definitions.follow(scoping.free_names(statement), self._reached)
        aliases = script.holdings.holders(script.holdings.of(fresh)) if fresh else set()
        self._reaches_mutable |= any(
            self._names.is_mutable(name, classes=False)
            for name in (fresh | aliases) & self._names.kept
        )
        for event in script.events[statement]:
            self._effect |= self._effect_of(event)
            self._changes_class |= isinstance(event, Assignment) and isinstance(event.owner, Class)
        for node in ir.walk(statement, into_functions=False):
            name = script.library_name(node) if isinstance(node, ir.Call) else ""
            self._may_exit |= isinstance(node, ir.Assert | ir.Jump) or name in _EXITS
            if isinstance(node, ir.Call) and not _reads_flags(node, name):
                self._only_reads_flags = False
            if isinstance(node, ir.Call) and _LISTS_NAMES.fullmatch(script.unit.text(node)):
                self._effect |= Effect.READ_GLOBAL
        if statement in script.guards:
            self._effect |= Effect.UNKNOWN  # `events` has only those of an import.

    def _effect_of(self, event: Event) -> Effect:
        """Less what concerns only the script's own names and objects, which are compared apart."""
        if isinstance(event, Assignment):
            home = event.owner.unit if isinstance(event.owner, Scope) else event.owner.site.unit
            return Effect.NONE if home is self._script.unit else event.effect
        if isinstance(event, Unfollowed):
            return Effect.UNKNOWN | Effect.WRITE_GLOBAL
        return Effect.NONE if isinstance(event, Opaque) else event.effect

    def can_be_overtaken_by(self, statement: ir.Stmt) -> bool:
        script = self._script
        is_movable = not script.on_one_line[statement] and statement not in script.guards
        if not is_movable or self._effect & Effect.READ_GLOBAL or self._shares_names(statement):
            return False
        effect = Effect.NONE
        for event in script.events[statement]:
            effect |= event.effect if isinstance(event, Opaque) else self._effect_of(event)
        if self._could_see_change(statement, effect):
            return False
        imports = any(map(self._loads_a_module, scoping.own_scope(statement)))
        if not effect and not imports and self._only_declares(statement):
            return not (self._may_exit and _may_fail(statement))
        if self._may_exit:
            return False
        if not effect and not imports:
            return not self._effect & (Effect.CONFIGURE | Effect.UNKNOWN)
        is_quiet = self._only_reads_flags and not self._effect & ~Effect.PRINT
        is_loud = bool(effect & (Effect.PRINT | Effect.WRITE_FILE))
        return is_quiet and not is_loud and not self._could_change_flags(statement, effect)

    def _could_change_flags(self, statement: ir.Stmt, effect: Effect) -> bool:
        """They come from the arguments, and their defaults from the environment or the folder."""
        script = self._script
        used = [each.name for each in script.events[statement] if isinstance(each, Setting)]
        if not all(map(self._names.is_library, scoping.bound_in(statement))):
            modules = (each for each in script.timeline.frames[1:] if each.function is None)
            used += [name for each in modules for name in each.library_calls.values()]
        reads_state = any(map(self._names.is_stateful, self._reached))
        return any(each.startswith(_BEHIND_FLAGS) for each in used) or (
            reads_state and bool(effect & (Effect.CONFIGURE | Effect.UNKNOWN))
        )

    def _shares_names(self, statement: ir.Stmt) -> bool:
        names, uses = self._names, self._script.uses(statement)
        if any(map(_is_star_import, scoping.own_scope(statement))):
            return True  # It may bind any name, a builtin's too.
        for name in scoping.bound_in(statement):
            if name in self._named or name in self._bound:
                return True
            if name in self._reached and names.is_rebound(name):
                return True
        is_shared = self._reaches_mutable or self._changes_class
        return not uses.isdisjoint(self._bound) or (
            (is_shared or bool(self._effect & Effect.WRITE_GLOBAL))
            and any(names.is_mutable(name, classes=self._changes_class) for name in uses)
        )

    def _could_see_change(self, statement: ir.Stmt, effect: Effect) -> bool:
        """Whether the statement changes a class, a function or a library that they may look at."""
        names, stored = self._names, _stored_into(statement)
        classes = (each for each in scoping.own_scope(statement) if isinstance(each, ir.ClassDef))
        if any(map(self._is_hooked, classes)) or not all(map(names.is_library, stored)):
            return not all(map(names.is_library, self._reached & names.kept))
        # `print` and argparse read `sys` without naming it.
        if any(names.module_of(each) == "sys" for each in stored):
            return True
        is_change = bool(stored or effect & Effect.CONFIGURE)
        return is_change and any(
            map(names.is_library, self._reached & self._script.uses(statement))
        )

    def _loads_a_module(self, node: ir.Node) -> bool:
        """Whether it is an import that may run code which has not run yet, and is not Python's."""
        if not isinstance(node, ir.Import | ir.ImportFrom):
            return False
        bound = scoping.bound_in(node)
        if not bound or not all(map(self._names.is_library, bound)):
            return True
        return not all(
            each in sys.stdlib_module_names
            or (
                each in ("torch", "numpy")
                and self._names.first_import.get(each, node.start) < node.start
            )
            for each in _packages(node)
        )

    def _only_declares(self, statement: ir.Stmt) -> bool:
        """Whether what it binds is the same whenever it runs."""
        script = self._script
        nodes = list(ir.walk(statement, into_functions=False))
        decorators = [each for node in nodes for each in getattr(node, "decorators", ())]
        if not all(_PLAIN_DECORATORS.fullmatch(script.unit.text(each)) for each in decorators):
            return False
        if any(self._is_hooked(each) for each in nodes if isinstance(each, ir.ClassDef)):
            return False
        calls = (each for each in nodes if isinstance(each, ir.Call) and each not in decorators)
        reads_library = any(
            isinstance(each, ir.Attribute | ir.Subscript)
            and self._names.is_library(scoping.root_name(each) or "")
            for each in nodes
        )
        reads_state = any(map(self._names.is_stateful, script.uses(statement)))
        may_differ = reads_state or (reads_library and not isinstance(statement, ir.ClassDef))
        return not (may_differ and self._effect & Effect.CONFIGURE) and all(
            behaviour_of(script.library_name(call)).product is Product.CLASS for call in calls
        )

    def _is_hooked(self, cls: ir.ClassDef) -> bool:
        names = self._names
        bases = (scoping.root_name(each.value) or "" for each in cls.bases)
        is_own = not all(names.is_library(each) or hasattr(builtins, each) for each in bases)
        return names.has_class_hooks or (is_own and names.imports_class_hooks)


def _is_star_import(node: ir.Node) -> bool:
    return isinstance(node, ir.ImportFrom) and not node.aliases


def _stored_into(statement: ir.Stmt) -> set[str]:
    """The names whose attributes or items it sets."""
    parts = (each for each in scoping.targets_in(statement) if not isinstance(each, ir.Name))
    return {scoping.root_name(each) or "" for each in parts}


def _may_fail(statement: ir.Stmt) -> bool:
    """Whether a declaration may depend on a check before it, as `sys.argv[1]` does."""
    match statement:
        case ir.ClassDef():
            return any(map(_may_fail, statement.body.statements))
        case ir.FunctionDef():
            values = [each.default for each in statement.code.parameters if each.default]
        case ir.Assign(targets=[ir.Name()]) | ir.Evaluate():
            values = [statement.value]
        case _:
            return not isinstance(statement, ir.Pass)
    nodes = (each for value in values for each in ir.walk(value, into_functions=False))
    return any(isinstance(each, ir.Name) for each in nodes)


def _reads_flags(call: ir.Call, name: str) -> bool:
    if isinstance(call.func, ir.Attribute) and call.func.name in _READ_FLAGS:
        return True
    behaviour = behaviour_of(name)
    is_light = behaviour.product is Product.CONSTANT or behaviour.effect is Effect.PRINT
    return is_light or name.startswith("argparse.")


def _packages(node: ir.Node) -> list[str]:
    if isinstance(node, ir.ImportFrom):
        return ["" if node.level else node.module.partition(".")[0]]
    aliases = node.aliases if isinstance(node, ir.Import) else []
    return [each.name.partition(".")[0] for each in aliases]
