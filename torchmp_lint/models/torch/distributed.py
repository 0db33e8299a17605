"""`torch.distributed`: joining a group, asking about it, and the explicit collectives."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...interpreter import dataflow
from ...interpreter.heap import leaves
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...interpreter.ranking import known_by_rank
from ...interpreter.spreads import spread_of
from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Collective, Export, Loss, Process, Wait, WaitFor
from ...timeline.facts import ProcessState, Spread, Tag
from ...timeline.ranks import RANK, WORLD_SIZE
from ...timeline.values import (
    FALSE,
    TRUE,
    Const,
    Kind,
    Obj,
    Value,
    known,
    objects,
)
from .. import unknown
from ..processes.arguments import Arguments
from ..registry import function, member, method
from ..side_effects import result_is_lost
from ..tables.calls import Meaning
from ..tables.collectives import FUNCTIONAL, IN_PLACE, Signature
from . import accelerate, groups

_STORE = "torch.distributed.Store"
_PAIRS_AS = {"monitored_barrier": "barrier"}
_FRESH_METHODS = frozenset({"clone", "sum", "mean"})
_MOVES = frozenset({"to", "cuda", "cpu", "float", "double", "detach", "contiguous"})
_CONSTRUCTORS = ("torch.tensor", "torch.Tensor", "torch.FloatTensor", "torch.LongTensor")


@dataclass
class _EarlyQueries:
    answers: dict[Process, list[Obj]] = field(default_factory=dict)
    """What `is_initialized()` gave before the process was seen to join a group."""


@function(Form.GROUP)
def _join(m: Machine, call: Invocation) -> Value:
    if call.last_name in ("Accelerator", "PartialState"):
        return accelerate.build(m, call)
    if call.last_name != "init_process_group":
        return _join_unless_joined(m, call)
    given = Arguments.of(m, call.name, call)
    rank = given.get("rank")
    m.emit(Wait(WaitFor.OTHER))
    # With a constant for its rank, it is the only one, or this is the code of one rank alone.
    is_fixed = isinstance(rank, Const) and rank.value not in (None, -1)
    if not is_fixed and given.get("world_size") != Const(1):
        groups.join(m, rank)
        _settle_early_queries(m)
        m.configure(ProcessState.GROUP_JOINED, m.data() if m.here.in_try else TRUE)
    return m.data()


def _join_unless_joined(m: Machine, call: Invocation) -> Value:
    """In all else it is an unknown call."""
    if m.here.process.group is None:
        groups.join(m)
        m.configure(ProcessState.GROUP_JOINED, TRUE)
    return unknown.call_outside(m, call, plain=False)


def _settle_early_queries(m: Machine) -> None:
    """Torch refuses to join twice, so there was no group yet, unless the program allows for one."""
    early = m.notes(_EarlyQueries).answers.pop(m.here.process, [])
    if not m.here.in_try and all(each.subject not in early for each in m.here.path):
        for answer in early:
            m.store.update(answer, by_rank=(False, False))


@function(Meaning.RANK_QUERY)
def _query(m: Machine, call: Invocation) -> Value:
    group = m.here.process.group
    if call.last_name == "is_available":
        return TRUE
    if call.last_name == "is_initialized":
        if m.setting(ProcessState.GROUP_DESTROYED) is not None:
            return m.unknown()
        if group is None:
            answer = m.data()
            m.notes(_EarlyQueries).answers.setdefault(m.here.process, []).append(answer)
            return answer
        is_sure = m.setting(ProcessState.GROUP_JOINED) == TRUE
        return TRUE if is_sure else known_by_rank(m, (True, True))
    is_rank = call.last_name == "get_rank"
    if not groups.is_default(m, call.get(0, "group")):
        number = m.new(Kind.DATA, tag=Tag.COUNTER if is_rank else None)
        number.spread = Spread.VARYING
        return number
    if is_rank:
        return known_by_rank(m, RANK) if group is None else group.rank
    return known_by_rank(m, WORLD_SIZE)


def _argument(call: Invocation, signature: Signature, name: str) -> Value | None:
    return call.get(signature.position(name), name)


def _collective(m: Machine, call: Invocation, signature: Signature) -> Collective:
    name = call.last_name
    m.emit(Export(payload(m, call.values)))
    event = Collective(_PAIRS_AS.get(name, name), f"`{name}`", is_explicit=True)
    groups.emit_collective(m, event)
    event.is_on_default_group = not call.open and groups.is_default(
        m, _argument(call, signature, "group")
    )
    event.source = known(_argument(call, signature, "src"))
    m.emit(Wait(WaitFor.OTHER))
    return event


@function(Meaning.COLLECTIVE)
def _in_place(m: Machine, call: Invocation) -> Value:
    signature = IN_PLACE[call.last_name]
    event = _collective(m, call, signature)
    asynchronous = _argument(call, signature, "async_op") or FALSE
    event.may_block = asynchronous != TRUE
    result = m.data()
    if asynchronous in (TRUE, FALSE) and not call.open:
        event.result = result
    if (output := _argument(call, signature, signature.output)) is not None:
        event.output, event.loss = output, _loss(m, call, output)
        # After `reduce` one rank has the sum, and the others are as far apart as they were.
        kept = spread_of(m, [output]) if call.last_name == "reduce" else Spread.VARYING
        spread = Spread.AGREED if signature.agrees else max(kept, Spread.VARYING)
        groups.receive(m, output, spread, as_objects="object" in signature.output)
    if signature.is_barrier and event.is_on_default_group and asynchronous == FALSE:
        groups.pass_barrier(m)
    return result


def _loss(m: Machine, call: Invocation, output: Value) -> Loss | None:
    if isinstance(output, Obj) and output.tag is Tag.REPEATED and len(output.items) == 1:
        is_of_tensors = call.last_name in ("all_gather", "gather")
        return Loss.REPEATED_TENSOR if is_of_tensors and objects(output.items[0]) else None
    node = next((argument.value for argument, value in call.written if value is output), None)
    if isinstance(node, ir.Display) and "object" in call.last_name:
        return Loss.TEMPORARY
    if isinstance(node, ir.Comprehension):
        return Loss.TEMPORARY if isinstance(node.element, ir.Constant) else None
    return Loss.TEMPORARY if node is not None and _is_fresh(m, node, output) else None


def _is_fresh(m: Machine, node: ir.Expr, value: Value) -> bool:
    """Whether it copies the program's data. A tensor of constants only makes the ranks meet."""
    match node:
        case ir.Operation(op="+" | "-" | "*" | "/"):
            return bool(objects(value, Kind.TENSOR))
        case ir.Call(args=[first, *_]) if m.here.frame.library_name(node) in _CONSTRUCTORS:
            return any(isinstance(each, ir.Name) for each in ir.walk(first.value))
        case ir.Call(func=ir.Attribute(value=receiver, name=name)):
            return name in _FRESH_METHODS or (name in _MOVES and _is_fresh(m, receiver, value))
    return False


@function(Meaning.FUNCTIONAL_COLLECTIVE)
def _functional(m: Machine, call: Invocation) -> Value:
    event = _collective(m, call, FUNCTIONAL[call.last_name])
    event.loss = Loss.DROPPED if result_is_lost(m) else None
    result = dataflow.compute(m, call.args[:1])
    result.spread = Spread.AGREED
    return result


@function(Meaning.OTHER_COMMUNICATION)
def _other(m: Machine, call: Invocation) -> Value:
    if call.last_name.lower().endswith("store"):
        return m.new(Kind.DATA, _STORE)
    if call.last_name.startswith(("get_", "is_")):
        return m.data()
    m.emit(Export(payload(m, call.values)))
    m.emit(Wait(WaitFor.OTHER))
    groups.note_escape(m, leaves(m, call.values))
    if call.last_name not in ("send", "isend", "new_group"):
        groups.set_spread(m, call.values, Spread.VARYING)
    if call.last_name == "destroy_process_group":
        m.configure(ProcessState.GROUP_DESTROYED, TRUE)
    if call.last_name == "Join" and (group := m.here.process.group) is not None:
        group.allows_uneven_inputs = True
    return m.data()


@member(_STORE, "wait get")
def _wait_for_key(m: Machine, store: Obj, call: Invocation) -> Value:
    m.emit(Wait(WaitFor.OTHER))
    return groups.agreed(m)


@function(Meaning.SHARDED_CHECKPOINT)
def _checkpoint(m: Machine, call: Invocation) -> Value:
    if not call.open and call.get(None, "no_dist", "process_group") is None:
        groups.hidden_collective(
            m, call.last_name, f"a distributed checkpoint's `{call.last_name}`"
        )
    return _other(m, call)


@function(Meaning.FIRST_RANK_ONLY)
def _rank_zero_only(m: Machine, call: Invocation) -> Value:
    return groups.first_rank_only(m, call.get(0, "fn") or m.unknown())


@method(Kind.FIRST_RANK_ONLY, "__call__")
def _call_on_first_rank(m: Machine, decorated: Obj, call: Invocation) -> Value | None:
    return groups.on_first_rank(m, lambda: m.invoke(decorated.held[0], call))
