"""Generators of random numbers: seeding them, and drawing from them."""

from __future__ import annotations

from ...interpreter import dataflow
from ...interpreter.heap import element, leaves
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.spreads import live, spread_of
from ...settings.launchers import Start
from ...timeline.events import Draw, Seed
from ...timeline.facts import GlobalGenerator, LastSeed, Spread, State, Tag
from ...timeline.frames import Loop
from ...timeline.values import FALSE, NOTHING, Const, Kind, Mark, Obj, Value, known, objects
from ..registry import ANY_METHOD, attributes, function, method
from ..tables.calls import PERMUTATIONS, SELECTIONS, Meaning

_GLOBAL = {each.value: each for each in GlobalGenerator}
_QUIET_GENERATOR_METHODS = ("get_state", "getstate", "initial_seed", "spawn")
_INDEXES = ("randint", "randrange", "integers")


def _is_constant(call: Invocation) -> bool:
    """Whether every process that gets here seeds alike."""
    return known(call.get(0, "seed", "a")) is not None


@function(Meaning.SEED, Meaning.SEED_ALL)
def _seed(m: Machine, call: Invocation) -> Value:
    library = call.name.partition(".")[0]
    for source in [_GLOBAL[library]] if library in _GLOBAL else GlobalGenerator:
        own = (each for each in objects(call.get(0, "seed")) if each.process is m.here.process)
        is_drawn = any(each.drawn_from is source for each in own)
        seed = m.emit(Seed(source, _is_constant(call), is_drawn, _spread_after(m, call)))
        seed.varies_in = _loops_behind(m, call)
        m.configure(LastSeed(source), Mark(seed))
    return m.data()


def _loops_behind(m: Machine, call: Invocation) -> frozenset[Loop]:
    """Those in each pass of which the seed is another. Without one, the system supplies it."""
    origin = NOTHING.union(*(each.origin for each in leaves(m, call.values)))
    return frozenset(each for each in m.here.loops if each in origin or not call.values)


def _spread_after(m: Machine, call: Invocation) -> Spread:
    seed = call.get(0, "seed", "a")
    spread = Spread.UNKNOWN if seed is None else spread_of(m, [seed])
    by_rank = call.get(1, "device_specific") if call.name.startswith("accelerate.") else None
    if spread >= Spread.VARYING or by_rank not in (None, FALSE):
        return Spread.LOCAL
    is_fixed = seed is not None and all(known(each) is not None for each in live(m, seed))
    return Spread.UNKNOWN if is_fixed else Spread.VARYING


def spread_of_draws(m: Machine, generator: GlobalGenerator) -> Spread:
    """How what is drawn from a library's own generator compares between ranks."""
    last, process = m.setting(LastSeed(generator)), m.here.process
    if last is None:
        is_forked = process.launch and any(s is not Start.SPAWN for _, s in process.launch.starts)
        return Spread.VARYING if is_forked or process.group is None else Spread.LOCAL
    seeds = [each.event for each in live(m, last) if isinstance(each, Mark)]
    spreads = {
        each.spread
        if isinstance(each, Seed) and (each.process is process or each.at_import)
        else Spread.VARYING
        for each in seeds
    }
    # A seed that is set on some paths only leaves the others unseeded.
    is_certain = isinstance(last, Mark) or spreads == {Spread.LOCAL}
    return spreads.pop() if len(spreads) == 1 and is_certain else Spread.VARYING


@function(Meaning.GENERATOR)
def _generator(m: Machine, call: Invocation) -> Value:
    generator = m.new(Kind.GENERATOR, call.name)
    # A new `torch.Generator` always has the same seed.
    if _is_constant(call) or call.name == "torch.Generator":
        generator.state[State.SEEDED] = Const(True)
    return generator


@method(Kind.GENERATOR, "seed manual_seed set_state setstate")
def _seed_generator(m: Machine, generator: Obj, call: Invocation) -> Value:
    m.emit(Seed(generator, _is_constant(call), varies_in=_loops_behind(m, call)))
    return generator


@attributes(Kind.GENERATOR)
def _attribute(m: Machine, generator: Obj, name: str) -> Value | None:
    """A worker reaches for NumPy's bit generator in order to move it, or to set its state."""
    if name != "bit_generator" or m.here.process is m.main:
        return None
    m.emit(Seed(generator, is_constant=False))
    return m.data()


def _drawn(
    m: Machine, source: GlobalGenerator | Obj, call: Invocation, indirect: bool = False
) -> Draw:
    selects = call.last_name in SELECTIONS or call.name == "random.sample"  # NumPy's draws floats.
    has_bounds = call.last_name in _INDEXES and not call.name.startswith("torch.")
    among = leaves(m, call.args[:2] if has_bounds else call.args[:1] if selects else [])
    population = NOTHING.union(*(each.origin for each in among))
    return Draw(source, indirect, call.last_name in PERMUTATIONS, population)


@method(Kind.GENERATOR, ANY_METHOD)
def _draw_from(m: Machine, generator: Obj, call: Invocation) -> Value:
    if call.name not in _QUIET_GENERATOR_METHODS:
        m.emit(_drawn(m, generator, call))
    return m.new(Kind.DATA, tag=_tag_of(call))


def _tag_of(call: Invocation) -> Tag | None:
    """What is picked from the program's own values may be None."""
    return None if call.last_name in (*SELECTIONS, *PERMUTATIONS, "sample") else Tag.DRAWN


@function(Meaning.DRAW)
def _draw(m: Machine, call: Invocation) -> Value:
    library = _GLOBAL[call.name.partition(".")[0]]
    if call.last_name[:1].isupper() or call.last_name in _QUIET_GENERATOR_METHODS:
        return m.new(Kind.DATA, call.name, Tag.DRAWN)
    if call.last_name in ("set_state", "setstate"):
        m.emit(Seed(library, is_constant=False))
        m.configure(LastSeed(library), m.data())
        return m.data()
    generators = objects(call.get(None, "generator"), Kind.GENERATOR)
    # A sample from a model's own output differs between workers, whatever the generator.
    sampled = library is GlobalGenerator.TORCH and any(
        each.origin for each in leaves(m, call.values)
    )
    # A server's workers have one model, and may be asked the same.
    sampled &= not (m.here.process.launch and m.here.process.launch.launcher.serves)
    m.emit(_drawn(m, generators[0] if generators else library, call, sampled))
    if call.last_name == "choice" and (lists := objects(call.get(0), Kind.LIST, Kind.TUPLE)):
        return m.any_of([element(m, lists[0]), m.data()])
    kind = Kind.TENSOR if library is GlobalGenerator.TORCH else Kind.DATA
    drawn = dataflow.compute(m, call.values, kind, differentiable=call.last_name != "multinomial")
    drawn.tag = _tag_of(call) if kind is Kind.DATA else None
    drawn.drawn_from = None if generators else library
    drawn.spread = max(drawn.spread, Spread.VARYING if generators else spread_of_draws(m, library))
    return drawn
