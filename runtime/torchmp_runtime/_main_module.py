"""The program's `__main__`: what a worker gets by importing it again, and that import."""

import ast
import contextlib
import dis
import enum
import functools
import importlib.machinery
import importlib.util
import logging
import marshal
import os
import sys
import types
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing import process
from typing import Any

NAMES = ("__main__", "__mp_main__")
_DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# In a worker, the values that the import gave to names which the parent's guarded code rebinds.
_placeholders: dict[str, Any] = {}
# In a worker, values that it cannot have changed in place, or that only came along with a task.
_on_loan: dict[str, Any] = {}


class Replace(enum.Enum):
    """Which of the receiver's globals give way to those that travel with a definition."""

    ALL = enum.auto()  # At launch: the worker starts with what its parent has.
    PLACEHOLDERS = enum.auto()  # For a named task: a forked worker keeps what it inherited.
    LOANS = enum.auto()  # For a lambda task, which means the sender's values of the moment.


@dataclass(frozen=True)
class Script:
    """Where to import `__main__` from; `module` is set under `python -m`."""

    path: str
    module: str | None
    code: bytes | None  # Compiled once, and safe from edits made while the program runs.
    imported: frozenset[str] | None  # The names that an import binds; None without source.
    guarded: frozenset[str] = frozenset()
    modules: frozenset[str] = frozenset()  # Those that it imports outside the guard.
    wanted: frozenset[str] = frozenset()  # Globals that its functions use, but for guarded imports.
    moves_early: bool = False  # Whether a guard changes the folder ahead of code that is imported.


def namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def script() -> Script | None:
    """None for a notebook, a prompt, `-c` or a package's `__main__.py`, which cannot run twice."""
    main = namespace()
    return _read(main.get("__file__"), getattr(main.get("__spec__"), "name", None))


@functools.cache
def _read(path: str | None, module: str | None) -> Script | None:
    if path is None or (module or "").rpartition(".")[2] == "__main__":
        return None
    path = os.path.join(_first_folder(), path)
    if os.path.basename(path) == "ipython" or not (module or os.path.isfile(path)):
        return None
    try:
        with open(path, "rb") as file:
            source = file.read()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python showed them when the program began.
            code = compile(source, path, "exec", dont_inherit=True)
            nodes = list(_top_level(ast.parse(source), guarded=False))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return Script(path, module, None, None)
    guarded = frozenset(name for node, inside in nodes if inside for name in _bound_by(node))
    imported = frozenset(name for node, _ in nodes for name in _bound_by(node)) - guarded
    modules = frozenset(
        name for node, inside in nodes if not inside for name in _imported_by(node, module or "")
    )
    # A guarded import is often there to keep a library out of the workers.
    kept_out = {
        node.asname or node.name.partition(".")[0]
        for node, inside in nodes
        if inside and isinstance(node, ast.alias)
    }
    wanted = frozenset(used_globals(code) - kept_out)
    return Script(
        path, module, marshal.dumps(code), imported, guarded, modules, wanted, _moves(nodes)
    )


def _top_level(node: ast.AST, guarded: bool) -> Iterator[tuple[ast.AST, bool]]:
    """Each node of the module's own scope, and whether it is under a test of `__name__`."""
    yield node, guarded
    if not isinstance(node, _DEFINITION | ast.comprehension):
        if isinstance(node, ast.If):
            guarded |= any(getattr(part, "id", "") == "__name__" for part in ast.walk(node.test))
        for child in ast.iter_child_nodes(node):
            yield from _top_level(child, guarded)


def _moves(nodes: list[tuple[ast.AST, bool]]) -> bool:
    """Whether a guard calls `chdir` ahead of the last call that an import makes."""
    calls = [(node.func, inside) for node, inside in nodes if isinstance(node, ast.Call)]
    last = max((index for index, (_, inside) in enumerate(calls) if not inside), default=0)
    return any(inside and ast.unparse(func).endswith("chdir") for func, inside in calls[:last])


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, _DEFINITION):
        return [node.name]
    return [node.id] if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else []


def _imported_by(node: ast.AST, module: str) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        parts = module.split(".")[: -node.level] if node.level else []
        source = ".".join(filter(None, [*parts, node.module]))
        return [source, *(f"{source}.{alias.name}" for alias in node.names)]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


@functools.lru_cache(maxsize=1024)
def used_globals(code: types.CodeType) -> set[str]:
    """The globals that the functions in `code` read."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return names.union(*map(used_globals, inner))


def import_binds(name: str) -> bool:
    """Whether a worker that imports `__main__` gets the definition that this process has."""
    main = script()
    return main is not None and (main.imported is None or name in main.imported)


def import_again(main: Script | None) -> None:
    """Give this worker its `__main__`.

    Stock spawn copies the globals into the module afterwards, so that functions sent by value
    could not share them with the imported ones.
    """
    module = types.ModuleType("__mp_main__" if main else "__main__")
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    if main is None:
        return
    module.__file__ = main.path
    if main.module:
        spec: Any = importlib.util.find_spec(main.module)
        module.__spec__, module.__loader__, module.__package__ = spec, spec.loader, spec.parent
    if main.code:
        code = marshal.loads(main.code)
    elif main.module:  # In a zip file, say.
        code = spec.loader.get_code(main.module)
    else:
        code = importlib.machinery.SourcelessFileLoader("main", main.path).get_code("main")
    logging.root.manager.loggerDict["__mp_main__"] = logging.getLogger("__main__")
    with contextlib.nullcontext() if main.moves_early else _in_first_folder():
        exec(code, vars(module))
    module.__name__ = "__main__"  # The other name has done its work of skipping the guard.
    for name, value in vars(module).items():
        if issubclass(type(value), type | types.FunctionType) and value.__module__ == "__mp_main__":
            with contextlib.suppress(AttributeError, TypeError):  # Its metaclass forbids it.
                value.__module__ = "__main__"
        if name in main.guarded:
            _placeholders[name] = value
        elif _is_constant(value):
            _on_loan[name] = value


@contextlib.contextmanager
def _in_first_folder() -> Iterator[None]:
    """Where the parent's import ran. It may have left since, as Hydra does."""
    current, first = os.getcwd(), _first_folder()
    if first == current or not os.path.isdir(first):
        yield
        return
    os.chdir(first)
    try:
        yield
    finally:
        os.chdir(current)


def _first_folder() -> str:
    return getattr(process, "ORIGINAL_DIR", None) or ""


def _is_constant(value: object) -> bool:
    return isinstance(value, int | float | complex | str | bytes | None)


def _unchanged(name: str, record: dict[str, Any]) -> bool:
    return name in record and record[name] is namespace().get(name)


def owns(name: str) -> bool:
    """Whether this process has a real value for a global."""
    return name in namespace() and not _unchanged(name, _placeholders)


def bind(values: dict[str, Any], replace: Replace) -> None:
    """Set globals that came from another process."""
    for name, value in values.items():
        recalled = replace is Replace.LOANS and _unchanged(name, _on_loan)
        if replace is Replace.ALL or recalled or not owns(name):
            namespace()[name] = value
            _placeholders.pop(name, None)
            if replace is not Replace.ALL or _is_constant(value):
                _on_loan[name] = value


def inherit(name: str, value: Any) -> None:
    """Set a global as fork would have. A lambda task still brings newer values of its own."""
    is_new = not owns(name)
    bind({name: value}, Replace.ALL)
    if is_new:
        _on_loan[name] = value
