"""Whether a DataLoader's worker takes its samples from a stream that may shard itself."""

from __future__ import annotations

import re

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.facts import State
from ...timeline.frames import Loop
from ...timeline.values import VAGUE, Kind, Obj, objects
from ..machine import Machine

_SAMPLES = re.compile("(?<!re)sample|random|draw")
_ADVANCE = ("builtins.iter", "builtins.next")


def note_iteration(m: Machine, value: Obj) -> None:
    """Called when the elements of a value of unknown type are asked for."""
    if value.kind is Kind.UNKNOWN and m.here.process.form is Form.LOADER and _is_source(m, value):
        m.here.process.reads_foreign_stream = True


def note_yield(m: Machine, node: ir.Yield) -> None:
    """`while True: yield source.sample().values` is such a stream, as is a sampler's, repeated."""
    here = m.here
    if here.process.form is not Form.LOADER or not any(each.endless for each in here.loops):
        return
    inner = here.loops[-1]
    if not inner.endless:
        here.process.reads_foreign_stream |= inner.site.library_name.endswith("RandomSampler")
        return
    foreign = {call for call, _, result in here.frame.calls if objects(result, *VAGUE)}
    part = node.value
    while isinstance(part, ir.Call | ir.Attribute | ir.Subscript):
        if part in foreign and isinstance(part, ir.Call) and isinstance(part.func, ir.Attribute):
            here.process.reads_foreign_stream |= bool(_SAMPLES.search(part.func.name))
        part = part.func if isinstance(part, ir.Call) else part.value


def _is_source(m: Machine, value: Obj) -> bool:
    """False for what is only indexed, or gone through in building one sample."""
    here, statement = m.here, m.here.frame.statement
    if isinstance(here.node, ir.Subscript) or State.INDEXED in value.state:
        return False
    loops = here.loops[len(here.process.loops) :]
    if not loops or State.STREAMED in value.state:
        return True
    if value.process is here.process and any(map(_is_over_data, set(loops) & set(value.loops))):
        return False
    return statement is not None and any(
        (isinstance(node, ir.Yield) and (node.is_from or isinstance(statement, ir.For)))
        or here.frame.library_name(node) in _ADVANCE
        for node in ir.walk(statement, into_functions=False)
    )


def _is_over_data(loop: Loop) -> bool:
    """False for one that may only repeat the stream, as a loop over epochs does."""
    names = set(map(loop.site.frame.library_name, ir.walk(loop.site.node)))
    counts = not names.isdisjoint(("builtins.range", "itertools.count", "itertools.repeat"))
    return not loop.is_while and (not counts or "builtins.len" in names)
