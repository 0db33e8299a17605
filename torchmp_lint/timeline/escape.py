"""Whether what a worker has learnt gets out of it, and arrives."""

from __future__ import annotations

import math

from ..settings.launchers import Form
from ..syntax import nodes as ir
from .events import (
    Export,
    Opaque,
    Payload,
    Process,
    Read,
    Route,
    Send,
    Signal,
    Wait,
    WaitFor,
    Write,
)
from .facts import Tag
from .happens_before import may_precede
from .values import NONE, Kind, Obj


def leaves_process(process: Process, storages: frozenset[Obj], *, files: bool = True) -> bool:
    """Whether their weights or gradients are sent, saved, or handed to code that may do either."""
    exports = [each for each in process.all(Export) if files or not each.to_file]
    is_dropped = _result_is_dropped(process, storages)
    sends = [each for each in process.all(Send) if not (is_dropped and each.route is Route.RESULT)]
    loads = [each.payload for each in sends] + [each.payload for each in exports]
    return any(_carries(load, storages) for load in loads) or any(
        call.given & storages for call in process.all(Opaque)
    )


def _result_is_dropped(task: Process, storages: frozenset[Obj]) -> bool:
    """Whether one statement submits it, waits and keeps nothing, and no later one makes up."""
    if task.begin is None or task.parent is None:
        return False
    submitted = task.begin.site
    may_have_callback = ir.method_name(submitted.node).endswith("_async")
    later = (each for each in task.parent.all(Write) if each.index > task.begin.index)
    match submitted.statement:
        case ir.Evaluate(value=ir.Call() as whole) if not may_have_callback:
            is_whole = any(each.site.node is whole for each in task.joins)
            return is_whole and not any(each.storages & storages for each in later)
    return False


def _carries(load: Payload, storages: frozenset[Obj]) -> bool:
    for each in load.objects:
        # What a forward pass computes, such as a loss, is not the model.
        reads = (read for read in each.origin if isinstance(read, Read) and not read.is_forward)
        if each in storages or each.gradient_of & storages:
            return True
        if any(read.storages & storages for read in reads):
            return True
    return False


def may_outlast_sender(send: Send) -> bool:
    """Whether tensors may still be on their way when the worker that has to hand them over ends."""
    return (
        send.payload.has_tensors
        and send.pickler.shares_tensors
        and (bool(send.payload.on_cuda) or not send.by_file_name)
        and (_is_last_result(send) if send.route is Route.RESULT else _is_last_message(send))
    )


def _is_last_result(send: Send) -> bool:
    """Whether the pool may retire the worker as soon as this task is done."""
    launch, loops = send.process.launch, send.process.loops
    if launch is None or not launch.tasks_per_worker:
        return False
    counts = [loop.count for loop in loops if loop not in launch.loops]
    return None in counts or math.prod(filter(None, counts)) >= launch.tasks_per_worker


def _is_last_message(send: Send) -> bool:
    return (
        send.process.form in (Form.PROCESS, Form.CALL, Form.FORK)
        and send.channel is not None
        and send.channel.tag is not Tag.PROXY
        and not _lingers(send.process, send)
    )


def _is_filled_beforehand(wait: Wait, send: Send) -> bool:
    """Whether the queue that it waits on is complete before the parent reads what is sent."""
    parent = send.process.parent
    if parent is None or wait.channel is None or wait.channel.kind is not Kind.QUEUE:
        return False
    puts = [e for each in parent.family() for e in each.all(Send) if e.channel is wait.channel]
    gets = [each for each in parent.all(Wait) if each.channel is send.channel]
    # A worker that blocks on the queue ends only if it is told to.
    ends = wait.timed or wait.seconds or any(v == NONE for put in puts for _, v, _ in put.cargo)
    return bool(ends and puts and gets) and all(
        put.process is parent
        and put.thread is None
        and not any(may_precede(get, put, beyond=wait.channel.loops) for get in gets)
        for put in puts
    )


def _lingers(process: Process, send: Send) -> bool:
    if any(loop.endless for loop in send.own_loops):
        return True
    # A loop that runs until its own count is reached waits for no receiver.
    counted = {signal.channel for signal in process.all(Signal)}
    later = (
        wait
        for wait in process.all(Wait)
        if wait.until not in (WaitFor.LOCK, WaitFor.BATCH, WaitFor.THREAD_START, WaitFor.ROOM)
        and not (wait.until is WaitFor.SHARED_VALUE and wait.channel in counted)
        and not _is_filled_beforehand(wait, send)
    )
    return any(
        may_precede(send, wait)
        and (wait.index > send.index or any(loop.is_while for loop in wait.own_loops))
        for wait in later
    ) or any(
        each.index > send.index and any(loop.endless for loop in each.own_loops)
        for each in process.events
    )
