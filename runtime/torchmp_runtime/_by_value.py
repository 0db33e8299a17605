"""Pickling of the functions and classes that a worker cannot import."""

import ast
import copyreg
import functools
import importlib
import io
import itertools
import marshal
import pickle
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from . import _cpython_private, _cuda, _main_module
from ._call import Call, Reduction
from ._main_module import Replace

try:
    import cloudpickle
except ImportError:
    cloudpickle = None

AVAILABLE = cloudpickle is not None
_Base: Any = cloudpickle.Pickler if AVAILABLE else pickle.Pickler
_Cached: Any = type(functools.cache(len))


def find(module: str, qualname: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, part, None)
    return found


def global_name(definition: Any) -> str | None:
    """The name under which a function or class stands at the top of `__main__`, if it does."""
    name: str = definition.__qualname__
    in_main = definition.__module__ in _main_module.NAMES
    return name if in_main and _main_module.namespace().get(name) is definition else None


def is_definition(value: Any) -> bool:
    return issubclass(type(value), (types.FunctionType, type, _Cached))


def is_unimportable(value: Any) -> bool:
    """Whether this is a function or class that its name would not find in a worker."""
    if not is_definition(value):
        return False
    module, qualname = value.__module__, getattr(value, "__qualname__", "")
    if find(module, qualname) is not value:
        return True
    return module in _main_module.NAMES and not _main_module.import_binds(qualname.split(".")[0])


def _reduce_text_file(file: Any) -> Reduction:
    # cloudpickle would turn a readable file into a StringIO, whose writes go nowhere.
    for name in ("stdout", "stderr"):
        if file is getattr(sys, name):
            return getattr, (Call(importlib.import_module, "sys"), name)
    raise TypeError(f"cannot pickle the open file {getattr(file, 'name', file)!r}")


def _reduce_code(code: types.CodeType) -> Reduction:
    # Both sides run one interpreter, and this keeps the file name for tracebacks.
    return marshal.loads, (marshal.dumps(code),)


def is_found_by_name(method: types.MethodType) -> bool:
    """Not so if it has been bound by hand, as a layer's patched `forward` is."""
    owner, name = method.__self__, getattr(method, "__name__", "")
    is_patched = not isinstance(owner, type) and name in getattr(owner, "__dict__", ())
    found = None if is_patched else getattr(owner, name, None)
    # A descriptor may make a new function each time.
    codes = [getattr(each, "__code__", None) for each in (found, method)]
    return found is not None and codes[0] is codes[1]


def _reduce_match(match: re.Match[Any]) -> Reduction:
    for start in (match.pos, match.start()):
        for method in (match.re.search, match.re.fullmatch):
            again = method(match.string, start, match.endpos)
            if again and again.regs == match.regs:
                return method, (match.string, start, match.endpos)
    raise TypeError("cannot pickle a match that searching again does not find")


def _reduce_count(counter: Any) -> Reduction:
    # Python 3.14 pickles nothing from itertools.
    return itertools.count, ast.literal_eval(repr(counter).removeprefix("count")[:-1] + ",)")


class Pickler(_Base):  # type: ignore[misc]
    """cloudpickle, under torch's and multiprocessing's reducers and the CUDA policy."""

    def __init__(self, replace: Replace = Replace.PLACEHOLDERS) -> None:
        self._buffer = io.BytesIO()
        self.replace = replace
        self.modules: set[str] = set()  # Those that the receiver will import.
        self.definitions: list[Any] = []
        self._cells: dict[int, tuple[types.CellType, types.CellType]] = {}
        self.dispatch_table = {
            **(_Base.dispatch_table if AVAILABLE else copyreg.dispatch_table),
            io.TextIOWrapper: _reduce_text_file,
            types.CodeType: _reduce_code,
            re.Match: _reduce_match,
            itertools.count: _reduce_count,
            **_cuda.with_policy(_cpython_private.reducers()),
        }
        super().__init__(self._buffer, pickle.HIGHEST_PROTOCOL)

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if is_definition(value):
            self.modules.add(value.__module__)
            self.definitions.append(value)
        elif type(value) is types.ModuleType:
            self.modules.add(value.__name__)
        if not is_unimportable(value):
            return NotImplemented
        if not AVAILABLE:
            if getattr(value, "__module__", None) == "builtins":
                return NotImplemented
            raise pickle.PicklingError(
                f"a worker cannot import {value!r}: install cloudpickle to send it by value"
            )
        if type(value) is _Cached:
            return _cache, (value.__wrapped__, value.cache_parameters())
        home = home_of(value) if isinstance(value, types.FunctionType) else None
        if home:
            # cloudpickle would give the function private globals, hiding what it sets there.
            self.globals_ref.setdefault(id(value.__globals__), Call(_globals_of, home))
        reduction = super().reducer_override(value)
        if reduction is NotImplemented or len(reduction) < 6:
            return reduction
        make, args, state, _, _, fill = reduction
        if isinstance(value, types.FunctionType) and value.__closure__:
            args = (*args[:-1], tuple(map(self._cell_for, value.__closure__)))
        shipped: dict[str, Any] = {}
        if home:
            used, state[1]["__globals__"] = state[1]["__globals__"], {}
            shipped = used if home == "__main__" else {}  # Any other module is imported.
        if name := global_name(value):
            shipped[name] = value
        return make, args, (fill, state, shipped, self.replace), None, None, _complete

    def _cell_for(self, cell: types.CellType) -> types.CellType:
        """cloudpickle would give each closure empty cells of its own, and so part a `nonlocal`."""
        return self._cells.setdefault(id(cell), (cell, types.CellType()))[1]


def home_of(function: types.FunctionType) -> str | None:
    """The module whose globals a function uses, unless `exec` gave it some of its own."""
    name = function.__globals__.get("__name__")
    if name in _main_module.NAMES:
        return "__main__"
    module = sys.modules.get(name or "")
    found = getattr(module, "__spec__", None) and vars(module) is function.__globals__
    return name if found else None


def _globals_of(module: str) -> dict[str, Any]:
    return vars(importlib.import_module(module))


def _cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _complete(definition: Any, parts: tuple[Any, Any, dict[str, Any], Replace]) -> None:
    fill, state, shipped, replace = parts
    fill(definition, state)
    _main_module.bind(shipped, replace)
