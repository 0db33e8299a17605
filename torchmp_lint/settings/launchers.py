"""A launcher as one row of data. Built-in rows and those of pyproject.toml have this one form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple


class Form(Enum):
    """How a launcher is used."""

    PROCESS = "process"
    """A class with `start()` and `join()`."""
    CALL = "call"
    """A function that calls the target once in each worker."""
    MAP = "map"
    """A function that has workers call the target on each item, and returns the results."""
    POOL = "pool"
    """A class that starts its workers at once, and takes tasks by `map`, `apply` and the like."""
    EXECUTOR = "executor"
    """A class that starts its workers at the first `submit` or `map`."""
    LOADER = "loader"
    """A class whose workers read a dataset while it is iterated over."""
    MANAGER = "manager"
    """A server process that runs none of the program's code."""
    FORK = "fork"
    """A function that returns in both processes."""
    GROUP = "group"
    """A call that makes this process one of several ranks, whatever has started them."""

    @property
    def takes_tasks(self) -> bool:
        return self in (Form.MAP, Form.POOL, Form.EXECUTOR)


class Start(Enum):
    """A start method."""

    FORK = "fork"
    SPAWN = "spawn"
    FORKSERVER = "forkserver"
    FRESH = "fresh"
    """A new interpreter that, unlike a spawned one, does not import the main script."""
    RERUN = "rerun"
    """The script is run again as `__main__`, and its first process goes on as one of the ranks."""
    DEFAULT = "default"
    """That of `multiprocessing`, which `set_start_method` changes."""
    PLATFORM = "platform"
    """Fork on Linux and spawn elsewhere, whatever `set_start_method` says. Only rows have it."""
    RUNTIME = "runtime"
    """That of the runtime's context."""
    UNKNOWN = "unknown"


class Pickler(Enum):
    MULTIPROCESSING = "multiprocessing"
    """The standard library's, which torch teaches to share tensors. The others copy them."""
    PICKLE = "pickle"
    CLOUDPICKLE = "cloudpickle"
    DILL = "dill"

    @property
    def shares_tensors(self) -> bool:
        return self is Pickler.MULTIPROCESSING

    @property
    def sends_code(self) -> bool:
        """Whether it takes lambdas and local definitions."""
        return self in (Pickler.CLOUDPICKLE, Pickler.DILL)


class Parameter(NamedTuple):
    position: int | None
    """None if it is keyword-only."""
    default: object
    is_variadic: bool = False


@dataclass(frozen=True)
class Launcher:
    """A callable that starts processes. A field that is a `str` names one of its parameters."""

    call: str
    """Its dotted name."""
    form: Form
    signature: str = ""
    """Its parameters, as in a `def`. Defaults are literals."""
    target: str = ""
    """What runs in the child."""
    args: str = ""
    kwargs: str = ""
    items: str = ""
    """What a map goes through."""
    initializer: str = ""
    initargs: str = ""
    workers: str | int = ""
    start: Start = Start.DEFAULT
    context: str = ""
    """A context or the name of a start method, which overrides `start` if it is given."""
    pickler: Pickler = Pickler.MULTIPROCESSING
    daemon: str | bool = False
    rank: bool = False
    """Whether the target is given the worker's number first."""
    join: str | bool = True
    """Whether a launcher of the form `call` waits for its workers."""
    serial: bool = False
    """Whether one worker means that the caller does the work itself."""
    zips: bool = False
    """Whether a pool's `map` takes an iterable for each of the target's parameters."""
    ranks: bool = False
    """Whether its workers are the ranks of one process group, which sets their threads."""
    help: Mapping[str, str] = field(default_factory=dict, hash=False)
    """A finding's help in the library's own terms, by a rule's code or the start of one."""

    # Only built-in rows have these.
    when: str = ""
    """The argument that chooses this row, for the docs."""
    runs: str = ""
    """What its workers call, for the docs, if `target` does not say it."""
    default_of: str = ""
    """The package whose own `set_start_method` overrides `start`."""
    signs: tuple[str, ...] = ()
    """Words of which a file that uses it holds one, if it need not name the package."""
    starts_from: str = ""
    """For a server, a pattern that matches the files that it is started from."""
    makes_app: str = ""
    """And one that matches a file that makes its app."""
    apps: tuple[str, ...] = ()
    """Words of which such a project holds one, if only a command line names the server."""
    serves: bool = False
    """Whether its workers answer requests, so that several of them may get the same input."""

    @property
    def name(self) -> str:
        return self.call.rpartition(".")[2]

    @property
    def package(self) -> str:
        return self.call.partition(".")[0]

    @property
    def uses_multiprocessing(self) -> bool:
        """Whether the standard library's `Process.start` starts its workers."""
        is_own = self.start in (Start.DEFAULT, Start.FORKSERVER)
        return is_own or self.pickler is Pickler.MULTIPROCESSING

    @property
    def workers_are_optional(self) -> bool:
        """Whether some count has the caller do the work. Loaders see to that themselves."""
        return self.serial or self.workers in self.signs

    def help_for(self, code: str) -> str | None:
        matches = [prefix for prefix in self.help if code.startswith(prefix)]
        return self.help[max(matches, key=len)] if matches else None

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        """Raises SyntaxError or ValueError if the signature is malformed."""
        import ast

        match ast.parse(f"def _({self.signature}): pass").body:
            case [ast.FunctionDef(args=declared)]:
                pass
            case _:
                raise ValueError(self.signature)
        positional = [*declared.posonlyargs, *declared.args]
        lacking: list[ast.expr | None] = [None] * (len(positional) - len(declared.defaults))
        defaults = [*lacking, *declared.defaults, *declared.kw_defaults]
        found = {
            each.arg: Parameter(
                position if position < len(positional) else None,
                default and ast.literal_eval(default),
            )
            for position, (each, default) in enumerate(
                zip([*positional, *declared.kwonlyargs], defaults, strict=True)
            )
        }
        if declared.vararg is not None:
            found[declared.vararg.arg] = Parameter(len(positional), None, is_variadic=True)
        return found
