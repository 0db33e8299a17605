"""Carries where a program's output goes: a replaced `sys.stdout`, and the logging set-up."""

import contextlib
import functools
import io
import logging
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing import reduction
from typing import Any

from . import _program
from ._call import Call

_STANDARD = ("__stdout__", "__stderr__")
_PLAIN_FILES = (io.BufferedWriter, io.BufferedRandom, io.FileIO)  # Not gzip's, say.
_DEFAULTS = (logging.NOTSET, True, False)
_replaced: list[object] = []  # Collecting a wrapper of the real stdout would close that.
_Stream = Callable[[], Any]  # Opens it in the worker.


@dataclass(frozen=True)
class _Handler:
    kind: type[logging.Handler]
    target: object  # The name of its file or stream.
    stream: _Stream | None
    level: int
    formatter: logging.Formatter | None


@dataclass(frozen=True)
class Output:
    streams: dict[str, _Stream]
    switches: dict[str, tuple[int, bool, bool]]  # Each logger's level, `propagate` and `disabled`.
    handlers: dict[str, list[_Handler]]
    threshold: int  # From `logging.disable`.


def _loggers() -> dict[str, logging.Logger]:
    known = logging.root.manager.loggerDict.copy().values()
    # A logger of a library's own class must be made by that library.
    return {each.name: each for each in known if type(each) is logging.Logger} | {"": logging.root}


def _switches() -> dict[str, tuple[int, bool, bool]]:
    every = {name: (each.level, each.propagate, each.disabled) for name, each in _loggers().items()}
    return {name: each for name, each in every.items() if each != _DEFAULTS or _is_own(name)}


def _is_own(logger: str) -> bool:
    package = logger.partition(".")[0]
    return package not in sys.modules or _program.is_own(package)


def _target(handler: logging.Handler) -> object:
    return getattr(handler, "baseFilename", getattr(getattr(handler, "stream", 0), "name", None))


def capture() -> Output:
    """Only during a launch, which takes the descriptors along. Leaves out what cannot travel."""
    duplicate = functools.cache(lambda descriptor: reduction.DupFd(descriptor))
    streams, handlers = {}, {}
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is not getattr(sys, f"__{name}__"):
            with contextlib.suppress(Exception):
                streams[name] = _stream(getattr(sys, name), duplicate)
    for name, logger in _loggers().items():
        # A library adds its own handlers when the worker imports it.
        if _is_own(name):
            with contextlib.suppress(Exception):
                handlers[name] = [_handler(each, duplicate) for each in logger.handlers]
    return Output(streams, _switches(), handlers, logging.root.manager.disable)


def _stream(file: Any, duplicate: Callable[[int], Any]) -> _Stream:
    for name in _STANDARD:
        if file is getattr(sys, name):
            return functools.partial(getattr, Call(__import__, "sys"), name)
    if type(file) is io.StringIO:
        return io.StringIO  # What a forked worker writes to it is lost too.
    if type(file) is not io.TextIOWrapper or type(file.buffer) not in _PLAIN_FILES:
        raise TypeError
    if sys.platform == "win32":
        raise TypeError
    # The parent's descriptor and not the path, so that both write at one position.
    buffering = 1 if file.line_buffering or file.write_through else -1
    return functools.partial(_open, duplicate(file.fileno()), buffering, file.encoding, file.errors)


@functools.cache
def _open(descriptor: Any, buffering: int, encoding: str, errors: str) -> Any:
    return open(descriptor.detach(), "w", buffering, encoding, errors, closefd=False)


def _handler(handler: Any, duplicate: Callable[[int], Any]) -> _Handler:
    kind, formatter = type(handler), handler.formatter
    if kind not in (logging.StreamHandler, logging.FileHandler, logging.NullHandler):
        raise TypeError
    if handler.filters or type(formatter) not in (logging.Formatter, type(None)):
        raise TypeError
    pickle.dumps(formatter)
    file = getattr(handler, "stream", None)
    stream = None if file is None else _stream(file, duplicate)
    return _Handler(kind, _target(handler), stream, handler.level, formatter)


def _build(sent: _Handler) -> logging.Handler:
    is_file = sent.kind is logging.FileHandler
    handler: Any = logging.FileHandler(str(sent.target), delay=True) if is_file else sent.kind()
    if sent.stream:
        handler.stream = sent.stream()
    return handler  # type: ignore[no-any-return]


def restore(output: Output) -> None:
    for name, stream in output.streams.items():
        _replaced.append(getattr(sys, name))
        setattr(sys, name, stream())
    own = _switches()
    for name, switches in output.switches.items():
        if own.get(name, _DEFAULTS) != switches:
            logger = logging.getLogger(name)
            logger.level, logger.propagate, logger.disabled = switches
    existing = _loggers()
    for name, sent in output.handlers.items():
        if not sent and name not in existing:
            continue
        logger = logging.getLogger(name)
        # The import's handlers stay if they are the same, since the script may refer to them.
        if [(type(h), _target(h)) for h in logger.handlers] != [(h.kind, h.target) for h in sent]:
            logger.handlers = list(map(_build, sent))
        for handler, each in zip(logger.handlers, sent, strict=True):
            handler.level, handler.formatter = each.level, each.formatter
    logging.disable(output.threshold)  # This also clears the loggers' cached levels.
