"""What differs between processes or runs: random numbers, clocks and files."""

from __future__ import annotations

from ...knowledge.calls import FILE_WRITING_METHODS, Meaning
from ..conditions import Fact
from ..events import Clock, Draw, Export, FileRead, FileWrite, Seed
from ..heap import element, leaves, storages_in
from ..machine import Invocation, Machine
from ..payloads import payload
from ..values import (
    FALSE,
    NEVER_NONE,
    TRUE,
    Const,
    External,
    Kind,
    Obj,
    Value,
    join,
    known,
    objects,
)
from . import effects
from .registry import ANY_METHOD, function, method
from .tensors import placed

_LIBRARIES = ("torch", "numpy", "random")
_QUIET_GENERATOR_METHODS = ("get_state", "getstate", "initial_seed", "spawn")
_QUIET_FILE_METHODS = ("close", "flush", "fileno", "keys", "namelist", "infolist", "getnames")


def _is_constant(call: Invocation) -> bool:
    """Whether every process that gets here seeds alike."""
    return known(call.get(0, "seed", "a")) is not None


@function(Meaning.SEED, Meaning.SEED_ALL)
def _seed(m: Machine, call: Invocation) -> Value:
    library = call.name.partition(".")[0]
    for source in [library] if library in _LIBRARIES else _LIBRARIES:
        own = (each for each in objects(call.get(0, "seed")) if each.process is m.process)
        is_drawn = any(each.name == f"drawn from {source}" for each in own)
        m.emit(Seed(source, _is_constant(call), is_drawn))
    return m.data()


@function(Meaning.GENERATOR)
def _generator(m: Machine, call: Invocation) -> Value:
    generator = m.new(Kind.GENERATOR, call.name)
    if _is_constant(call):
        generator.state["seeded"] = Const(True)
    return generator


@method(Kind.GENERATOR, "seed manual_seed set_state setstate")
def _seed_generator(m: Machine, generator: Obj, call: Invocation) -> Value:
    m.emit(Seed(generator, _is_constant(call)))
    return generator


@method(Kind.GENERATOR, ANY_METHOD)
def _draw_from(m: Machine, generator: Obj, call: Invocation) -> Value:
    if call.name not in _QUIET_GENERATOR_METHODS:
        m.emit(Draw(generator))
    return m.data()


@function(Meaning.DRAW)
def _draw(m: Machine, call: Invocation) -> Value:
    library = call.name.partition(".")[0]
    if call.last_name[:1].isupper() or call.last_name in _QUIET_GENERATOR_METHODS:
        return m.data()
    if call.last_name in ("set_state", "setstate"):
        m.emit(Seed(library, is_constant=False))
        return m.data()
    generators = objects(call.get(None, "generator"), Kind.GENERATOR)
    # A sample from a model's own output differs between workers, whatever the generator.
    sampled = library == "torch" and any(each.origin for each in leaves(m, call.values))
    m.emit(Draw(generators[0] if generators else library, indirect=sampled))
    if call.last_name == "choice" and (lists := objects(call.get(0), Kind.LIST, Kind.TUPLE)):
        return m.any_of([element(m, lists[0]), m.data()])
    drawn = effects.compute(m, call.values, Kind.TENSOR if library == "torch" else Kind.DATA)
    drawn.name = "" if generators else f"drawn from {library}"
    return drawn


@function(Meaning.CLOCK)
def _clock(m: Machine, call: Invocation) -> Value:
    m.emit(Clock())
    return m.new(Kind.DATA, call.name)


@function(Meaning.PLATFORM)
def _platform(m: Machine, call: Invocation) -> Value:
    if call.last_name == "system":
        return External("platform.system()")
    prefix = call.get(0)
    if not isinstance(prefix, Const):
        return m.data()
    fact = Fact(m.subject(External("sys.platform")), "startswith", prefix.value, True)
    arms = [(frozenset({fact}), TRUE), (frozenset({fact.negated()}), FALSE)]
    return join(arms, m.tick()) or m.data()


@function(Meaning.OPEN)
def _open(m: Machine, call: Invocation) -> Value:
    if call.name == "numpy.load":
        archive = str(known(call.get(0, "file"))).endswith(".npz")
        is_mapped = known(call.get(1, "mmap_mode")) not in (None, "r")
        return (
            m.new(Kind.FILE, call.name) if archive else m.new(Kind.DATA, "numpy.memmap" * is_mapped)
        )
    return _handle(m, call, None if call.name == "lmdb.open" else call.get(1, "mode"))


def path_method(m: Machine, call: Invocation) -> Obj | None:
    """What a method of a plain value does to files. Returns the handle, if it opens one."""
    if call.name in FILE_WRITING_METHODS or (call.name == "mkdir" and not _is_repeatable(m, call)):
        m.emit(FileWrite())
    return _handle(m, call, call.get(0, "mode")) if call.name == "open" else None


def _handle(m: Machine, call: Invocation, mode: Value | None) -> Obj:
    if mode is not None and (known(mode) is None or set(str(known(mode))) & set("wax+")):
        m.emit(FileWrite())
    return m.new(Kind.FILE, call.name)


@method(Kind.FILE, ANY_METHOD)
def use_file(m: Machine, handle: Obj, call: Invocation) -> Value:
    if handle.name == "lmdb.open":
        # It is a memory map, so readers have no position to share.
        return m.data()
    if call.name == "get" and handle.name == "h5py.File":
        return handle
    if call.name.startswith("write"):
        m.emit(FileWrite())
    elif call.name == "close":
        m.set_state(handle, "closed", Const(True))
    elif call.name not in _QUIET_FILE_METHODS:
        m.emit(FileRead(handle))
    return m.new(Kind.DATA, NEVER_NONE if call.name.startswith(("read", "__next__")) else "")


def _is_repeatable(m: Machine, call: Invocation) -> bool:
    """Whether doing it again changes nothing: appending to a log, or making a missing folder."""
    if call.name.startswith("logging"):
        mode = call.get(1 if "Handler" in call.name else None, "filemode", "mode")
        return known(mode) in (None, "a")
    is_checked = call.last_name in ("mkdir", "makedirs") and bool(m.path or m.catching)
    return is_checked or known(call.get(None, "exist_ok")) is True


@function(Meaning.WRITE_FILES)
def _write_files(m: Machine, call: Invocation) -> Value:
    if not _is_repeatable(m, call):
        m.emit(FileWrite())
    return m.unknown() if call.last_name[:1].isupper() else m.data()


@function(Meaning.SAVE)
def _save(m: Machine, call: Invocation) -> Value:
    saved = payload(m, call.values)
    storages = storages_in(m, saved.objects)
    effects.compute(
        m, [*call.values, effects.parameter_view(m, storages)] if storages else call.values
    )
    to_file = not call.last_name.endswith("dumps")
    m.emit(Export(saved, to_file))
    if to_file:
        m.emit(FileWrite())
    return m.data()


@function(Meaning.LOAD)
def _load(m: Machine, call: Invocation) -> Value:
    return placed(m, m.new(Kind.DATA, call.name), call.get(1, "map_location"))
