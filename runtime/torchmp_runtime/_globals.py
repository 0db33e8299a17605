"""Gives a worker the parent's values of the program's globals and class attributes.

They follow the process in one pickle stream, so that an argument and a global stay one object.
Whatever cannot be sent keeps the value that the worker's own import gave it.
"""

import abc
import pickle
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from . import _by_value, _main_module, _plain_data, _program, _reach, _snapshot
from ._warning import warn_once

_METACLASSES = (type, abc.ABCMeta, type(torch.autograd.Function))
_replaced: list[object] = []  # Kept, since a worker's import may have lent them to a library.


@dataclass(frozen=True)
class _Variable:
    module: str
    owner: str | None  # The qualified name of its class.
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, (self.module, self.owner, self.name)))

    def is_imported(self) -> bool:
        """Whether the worker's import may give it a value that the guarded code does not rebind."""
        main = self._script()
        return main is None or self.name not in main.guarded

    def is_wanted(self) -> bool:
        main = self._script()
        return main is None or self.name in main.wanted

    def _script(self) -> _main_module.Script | None:
        return _main_module.script() if (self.module, self.owner) == ("__main__", None) else None


_endless: dict[_Variable, int] = {}  # The ids of values that are not worth walking again.


def _survey(variable: _Variable, value: object) -> _plain_data.Survey:
    if _endless.get(variable) != id(value):
        found = _plain_data.survey(value)
        if found.is_complete:
            return found
        _endless[variable] = id(value)
    return _plain_data.Survey(size=_plain_data.LIMIT + 1, mutable={id(value)}, held={id(value)})


def _variables(module: str, captured: list[Any]) -> Iterator[tuple[_Variable, Any]]:
    """Also adds to `captured` what the module's functions hold, which stays as it was imported."""
    scopes: list[tuple[str | None, Any]] = [(None, sys.modules[module])]
    for owner, scope in scopes:
        for name, value in vars(scope).copy().items():
            kind = type(value)
            if kind is types.FunctionType and not _by_value.is_unimportable(value):
                if value.__module__ == module:
                    captured += _plain_data.captured_by(value)
                if value.__name__ == name:
                    continue
            if name.startswith("__") or name == "_abc_impl" or issubclass(kind, types.ModuleType):
                continue
            if issubclass(kind, type) and value.__name__ == name:
                path = f"{owner}.{name}" if owner else name
                is_here = (value.__module__, value.__qualname__) == (module, path)
                if is_here and not _by_value.is_unimportable(value):
                    scopes.append((path, value))
            elif owner and kind is not types.FunctionType and hasattr(kind, "__get__"):
                continue
            elif owner is None or type(scope) in _METACLASSES:
                yield _Variable(module, owner, name), value


class _Choice(NamedTuple):
    sent: dict[_Variable, Any]
    left: set[_Variable]  # These keep what the import gives.
    with_graph: dict[_Variable, set[_Variable]]  # Each that loses a graph, with its sharers.
    history: dict[_Variable, int]  # Of those, and of the ones left that the worker may use.


def _choose(modules: list[str], definitions: list[Any]) -> _Choice:
    captured: list[Any] = []
    values = {
        variable: value
        for module in modules
        for variable, value in _variables(module, captured)
        if variable.is_wanted() or variable.is_imported()
    }
    surveys = {variable: _survey(variable, value) for variable, value in values.items()}
    too_large = _too_large(surveys)
    left = too_large | {variable for variable, survey in surveys.items() if not survey.is_plain}
    left = _with_sharers(left, surveys, _plain_data.survey(captured).held)
    sent = {key: value for key, value in values.items() if key not in left and key.is_wanted()}
    with_graph = {
        each: _with_sharers({each}, surveys, set())
        for each in sent
        if surveys[each].has_graph and each.is_imported()
    }
    used = _reach.names_used_by(definitions)
    watched = {each for each in left - too_large if each.is_imported() and each.name in used}
    history = {each: count for each in (*watched, *with_graph) if (count := surveys[each].history)}
    return _Choice(sent, left, with_graph, history)


def _too_large(surveys: dict[_Variable, _plain_data.Survey]) -> set[_Variable]:
    found, room = set(), _plain_data.LIMIT
    for variable, survey in sorted(surveys.items(), key=lambda item: item[1].size):
        if survey.is_plain and variable.is_wanted() and (room := room - survey.size) < 0:
            found.add(variable)
            if variable.is_imported():
                _warn(f"{variable} is too large to send")
    return found


def _with_sharers(
    left: set[_Variable], surveys: dict[_Variable, _plain_data.Survey], pinned: set[int]
) -> set[_Variable]:
    """Replacing one of two variables that share an object would tear them apart."""
    imported = {variable for variable in surveys if variable.is_imported()}
    newly_left = left & imported
    while True:
        pinned = pinned.union(*(surveys[variable].held for variable in newly_left))
        newly_left = {each for each in imported - left if surveys[each].mutable & pinned}
        if not newly_left:
            return left
        left = left | newly_left


def _warn(problem: str) -> None:
    warn_once(f"{problem}, so a worker has what its own import gives, without the parent's changes")


def append(pickler: _snapshot.Pickler) -> bytes | None:
    """All that `pickler` has written, and then the globals; None if they cannot be sent."""
    main = _main_module.script()
    try:
        needed = set(filter(_program.is_own, filter(None, pickler.modules)))
        modules = _program.loaded_with(needed.union(main.modules if main else ()))
        pickler.replace, pickler.is_at_globals = _main_module.Replace.LOANS, True
        return pickler.dumps(
            _choose(["__main__", *modules] if main else modules, pickler.definitions)
        )
    except Exception as error:
        _warn(f"cannot send the globals ({error!r})")
        return None


def restore(unpickler: pickle.Unpickler) -> None:
    try:
        values, left, with_graph, histories = unpickler.load()
    except EOFError:
        return
    except Exception as error:
        _warn(f"cannot load the globals ({error!r})")
        return
    for variable, history in histories.items():
        imported = _survey(variable, getattr(_scope(variable), variable.name, None))
        if history <= imported.history and imported.has_graph:
            left |= with_graph.get(variable, set())  # The import's graph can still be used.
        elif history > imported.history and variable not in with_graph and _scope(variable):
            _warn(f"the tensors of {variable} have changed, and it is not plain data")
    values = {variable: value for variable, value in values.items() if variable not in left}
    # A flag may say that the parent has set up something which this worker has yet to set up.
    unset = {each.module for each in left if getattr(_scope(each), each.name, True) is None}
    for variable, value in values.items():
        scope = _scope(variable)
        if scope is None:
            continue
        before = vars(scope).get(variable.name)
        if variable.module in unset and before is False:
            continue
        _replaced.append(before)
        if scope is sys.modules["__main__"]:
            _main_module.inherit(variable.name, value)
        else:
            setattr(scope, variable.name, value)


def _scope(variable: _Variable) -> Any:
    if variable.owner:
        return _by_value.find(variable.module, variable.owner)
    return sys.modules.get(variable.module)
