"""Finds the first collective on which the ranks of a job disagree, and the rule that it breaks."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from ...diagnostics.finding import Finding
from ...rules.distributed.sides import HANGS
from .findings import observed, step_of
from .processes import Use
from .ranks import Collective, Group, Rank
from .stacks import Frame, Sources, Stack, passes_through

# In the other collectives, ranks may pass tensors of different shapes.
_SAME_SIZE = ("all_reduce", "broadcast", "reduce")
_REMEDIES = {
    "TMP601": "make the call on every rank, and test the rank only where its result is used.",
    "TMP602": "call the wrapper's `.module`, which does not communicate.",
    "TMP603": "let all ranks take the same path: `all_reduce` the value that decides it, or give "
    "each the same number of batches.",
    "TMP604": "use one order on both sides, or move the collectives out of the test.",
}


@dataclass(frozen=True)
class _Side:
    rank: Rank
    call: Collective
    is_usual: bool
    """Both ranks have made this very call before."""


def mismatch(job: list[Rank], sources: Sources, interrupted: bool) -> Finding | None:
    """After an interrupt, ranks stop wherever they are, so one that has left proves nothing."""
    for ours, theirs in _sides(job):
        if isinstance(theirs, _Side):
            if sources.own(ours.call.stack) != sources.own(theirs.call.stack):
                return _finding(*_blamed(ours, theirs, sources), sources)
        elif not interrupted:
            return _finding(_code(ours), ours, theirs, sources)
    return None


def _sides(job: list[Rank]) -> Iterator[tuple[_Side, _Side | Rank]]:
    """A call, with the call that it wrongly paired with or the rank that left without one."""
    for group in dict.fromkeys(group for rank in job for group in rank.groups):
        members = [rank for rank in job if rank.number in group[2]]
        reference = max(members, key=lambda rank: rank.last_place(group), default=None)
        for peer in members:
            if reference and peer is not reference:
                yield from _compared(reference, peer, group)
    # gloo aborts at once on tensors of different sizes, before the rank has saved them.
    aborted = {rank: stack for rank in job if (stack := rank.process.crash_stack())}
    last = {rank: rank.latest for rank in job if rank.latest and rank.process.status}
    last |= {rank: _aborted_in(stack) for rank, stack in aborted.items()}
    for one, other in product(aborted, last):
        if all(_communicates(last[rank]) for rank in (one, other)):
            yield _Side(one, last[one], False), _Side(other, last[other], False)


def _aborted_in(stack: Stack) -> Collective:
    is_explicit = passes_through(stack[-1:], "/distributed_c10d.py")
    return Collective(stack[-1].function if is_explicit else "a collective", None, False, stack)


def _compared(ahead: Rank, behind: Rank, group: Group) -> Iterator[tuple[_Side, _Side | Rank]]:
    ours, theirs = ahead.groups.get(group, {}), behind.groups.get(group, {})
    places = sorted(ours.keys() & theirs.keys())
    end = next((n for n in places if not _fit(ours[n], theirs[n])), None)
    if end is None:
        end = behind.last_place(group) + 1
        # With no record of the group at all, the rank may only have forgotten its calls.
        is_known = end in ours and (theirs or ahead.process.status != 0)
        # A rank that fails first is the cause itself; a later one was ended by its launcher.
        has_failed = behind.process.status and behind.process.ended < ahead.process.ended
        if not is_known or not behind.has_left or has_failed:
            return
    earlier = [n for n in places if n < end]
    usual = {ours[n].stack for n in earlier} & {theirs[n].stack for n in earlier}

    def sides(n: int) -> tuple[_Side, _Side | Rank]:
        other = _Side(behind, theirs[n], theirs[n].stack in usual) if n in theirs else behind
        return _Side(ahead, ours[n], ours[n].stack in usual), other

    # An extra call of the usual size pairs silently, and the ranks are out of step from there.
    for n in earlier:
        is_extra = (ours[n].stack in usual) != (theirs[n].stack in usual)
        if is_extra and not (_is_forward(ours[n]) and _is_forward(theirs[n])):
            yield sides(n)
    yield sides(end)


def _fit(ours: Collective, theirs: Collective) -> bool:
    return ours.name == theirs.name and (ours.name not in _SAME_SIZE or ours.size == theirs.size)


def _communicates(call: Collective) -> bool:
    parts = ("/torch/distributed/", "/torch/autograd/", "/torch/nn/parallel/")
    return any(passes_through(call.stack[-1:], part) for part in parts)


def _is_forward(call: Collective) -> bool:
    return passes_through(call.stack, "/torch/nn/parallel/distributed.py", "_pre_forward")


def _code(side: _Side) -> str:
    # A call that both ranks used to make is not kept from one of them by its rank.
    return "TMP603" if side.is_usual else "TMP602" if _is_forward(side.call) else "TMP601"


def _blamed(one: _Side, other: _Side, sources: Sources) -> tuple[str, _Side, _Side]:
    """The rule, the call that only its own rank made, and the other call."""
    stacks = {side.rank: sources.own(side.call.stack) for side in (one, other)}
    depth = next((n for n, (a, b) in enumerate(zip(*stacks.values(), strict=False)) if a != b), 0)
    parted = {rank: stack[depth:] for rank, stack in stacks.items()}
    one, other = sorted((one, other), key=lambda side: parted[side.rank][:1])
    around = {
        rank: {block for frame in stack for block in _blocks(frame, sources)}
        for rank, stack in parted.items()
    }
    first, second = around[one.rank] - around[other.rank], around[other.rank] - around[one.rank]
    if any((file, row, "else") in second for file, row, kind in first if kind == "if"):
        return "TMP604", one, other

    def suspicion(side: _Side, blocks: set[tuple[str, int, str]]) -> tuple[bool, ...]:
        kinds = {kind for _, _, kind in blocks}
        return side.is_usual and "loop" in kinds, not side.is_usual, bool(kinds & {"if", "else"})

    if suspicion(other, second) > suspicion(one, first):
        one, other = other, one
    return _code(one), one, other


def _blocks(frame: Frame, sources: Sources) -> Iterator[tuple[str, int, str]]:
    """The loops and the arms of `if` that hold the frame's row, each by its file and first row."""
    for node in ast.walk(sources.tree(frame.file)):
        if isinstance(node, ast.If | ast.For | ast.While):
            is_test = isinstance(node, ast.If)
            arms = {"if": node.body, "else": node.orelse} if is_test else {"loop": node.body}
            for kind, body in arms.items():
                if body and body[0].lineno <= frame.row <= (body[-1].end_lineno or 0):
                    yield frame.file, node.lineno, kind


def _finding(code: str, ours: _Side, theirs: _Side | Rank, sources: Sources) -> Finding:
    sides = [ours, theirs] if isinstance(theirs, _Side) else [ours]
    trace = [
        step_of(
            Use(side.rank.process, side.call.stack),
            f"rank {side.rank.number}",
            f"waits in {side.call.name}",
            sources,
        )
        for side in sides
    ]
    if isinstance(theirs, _Side):
        another = "another " * (_name(theirs.call) == _name(ours.call))
        instead = f"rank {theirs.rank.number} began {another}{_name(theirs.call)} instead"
    else:
        instead = f"rank {theirs.number} finished without it"
    message = f"rank {ours.rank.number} began {_name(ours.call)} here, but {instead}"
    return observed(code, message, trace[0], trace, HANGS, _REMEDIES[code])


def _name(call: Collective) -> str:
    if _is_forward(call):
        return f"{call.name} (in DDP's forward pass)"
    return call.name + " (in a backward pass)" * passes_through(call.stack, "/torch/autograd/")
