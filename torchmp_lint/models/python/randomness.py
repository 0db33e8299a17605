"""Generators of random numbers: seeding them, and drawing from them."""

from __future__ import annotations

from ...interpreter import dataflow
from ...interpreter.heap import element, leaves
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Draw, Seed
from ...timeline.facts import GlobalGenerator, State
from ...timeline.values import Const, Kind, Obj, Value, known, objects
from ..registry import ANY_METHOD, function, method
from ..tables.calls import Meaning

_GLOBAL = {each.value: each for each in GlobalGenerator}
_QUIET_GENERATOR_METHODS = ("get_state", "getstate", "initial_seed", "spawn")


def _is_constant(call: Invocation) -> bool:
    """Whether every process that gets here seeds alike."""
    return known(call.get(0, "seed", "a")) is not None


@function(Meaning.SEED, Meaning.SEED_ALL)
def _seed(m: Machine, call: Invocation) -> Value:
    library = call.name.partition(".")[0]
    for source in [_GLOBAL[library]] if library in _GLOBAL else GlobalGenerator:
        own = (each for each in objects(call.get(0, "seed")) if each.process is m.here.process)
        is_drawn = any(each.drawn_from is source for each in own)
        m.emit(Seed(source, _is_constant(call), is_drawn))
    return m.data()


@function(Meaning.GENERATOR)
def _generator(m: Machine, call: Invocation) -> Value:
    generator = m.new(Kind.GENERATOR, call.name)
    if _is_constant(call):
        generator.state[State.SEEDED] = Const(True)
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
    library = _GLOBAL[call.name.partition(".")[0]]
    if call.last_name[:1].isupper() or call.last_name in _QUIET_GENERATOR_METHODS:
        return m.data()
    if call.last_name in ("set_state", "setstate"):
        m.emit(Seed(library, is_constant=False))
        return m.data()
    generators = objects(call.get(None, "generator"), Kind.GENERATOR)
    # A sample from a model's own output differs between workers, whatever the generator.
    sampled = library is GlobalGenerator.TORCH and any(
        each.origin for each in leaves(m, call.values)
    )
    # A server's workers have one model, and may be asked the same.
    sampled &= not (m.here.process.launch and m.here.process.launch.launcher.serves)
    m.emit(Draw(generators[0] if generators else library, indirect=sampled))
    if call.last_name == "choice" and (lists := objects(call.get(0), Kind.LIST, Kind.TUPLE)):
        return m.any_of([element(m, lists[0]), m.data()])
    drawn = dataflow.compute(
        m, call.values, Kind.TENSOR if library is GlobalGenerator.TORCH else Kind.DATA
    )
    drawn.drawn_from = None if generators else library
    return drawn
