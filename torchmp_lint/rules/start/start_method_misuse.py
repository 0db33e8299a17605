from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import Launch, SetStartMethod, Workers
from ...timeline.path_conditions import IN_MAIN, older_than
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Scope, objects
from ..catalogue import FixKind, Violation, rule
from ..traces import EVERYWHERE, did, started, where_spawned

_RAISES = "RuntimeError: context has already been set"
_NO_ENV = "AttributeError: 'Process' object has no attribute 'env'"
_CONTEXTS = {
    Form.LOADER: 'use `num_workers=0` in the task, or pass `multiprocessing_context="fork"`.',
    Form.PROCESS: "make the process from `multiprocessing.get_context()`.",
}
"""The launches that make a plain `Process`, each with its cure. A pool asks for the context."""


@rule("TMP204", "start-method-misuse", fix=FixKind.GUARD)
def start_method_misuse(timeline: Timeline) -> Iterator[Violation]:
    """`set_start_method` is called when the start method is already fixed.

    It raises "context has already been set" on a second call, and after anything that fixes the
    default: a lock, a queue, a started process, a tqdm bar, `get_start_method()`. A call at import
    raises in every spawned worker, where the method is set before the program is imported.

    joblib's workers have fixed it too, as `loky`. A DataLoader or a `Process` cannot start that
    way, and raises "'Process' object has no attribute 'env'" unless it is given a context.

    ## Example

    ```python
    mp.set_start_method("spawn")

    if __name__ == "__main__":
        mp.Process(target=work).start()
    ```

    ## Use instead

    ```python
    if __name__ == "__main__":
        mp.set_start_method("spawn")
        mp.Process(target=work).start()
    ```

    ## Silent when

    It has `force=True`, its error is caught, or `get_start_method(allow_none=True)` is asked first.
    """
    yield from _left_to_loky(timeline)
    spawning = [
        each for each in timeline.main.all(Launch) if timeline.spawns(each.starts, runtime=True)
    ]
    for call in timeline.all(SetStartMethod):
        if call.tolerated:
            continue
        repeated = any(
            loop.count != 1 and older_than(call.path, loop.born) == call.path
            for loop in call.own_loops
        )
        if earlier := call.fixed_by or (call if repeated else None):
            # A launch that may have no workers may not fix it.
            doubtful = (e for e in earlier.process.all(Launch) if e.workers is not Workers.SOME)
            yield Violation(
                call.site,
                "the start method is already fixed when this call sets it, so it will raise",
                [did(earlier, "fixes the start method"), did(call, _RAISES)],
                EVERYWHERE,
                "set it once, first thing under the main guard, or use `get_context` instead.",
                launch=next((each for each in doubtful if each.site == earlier.site), None),
            )
        elif call.at_import and any(_imports_again(timeline, each, call) for each in spawning):
            yield Violation(
                call.site,
                "the start method is set at import, so this call will raise in each spawned worker",
                [
                    did(call, "sets the start method"),
                    started(spawning[0]),
                    did(call, _RAISES, "child"),
                ],
                where_spawned(spawning[0]),
                'move the call under `if __name__ == "__main__":`.',
                event=call,
                hosts=timeline.spawning_hosts([s for each in spawning for s in each.starts]),
            )


def _left_to_loky(timeline: Timeline) -> Iterator[Violation]:
    for child, outer in timeline.workers:
        for inner in child.all(Launch):
            is_refused = inner.launcher.uses_multiprocessing and inner.form in _CONTEXTS
            if inner.is_left_to_loky and is_refused:
                yield Violation(
                    inner.handle.site,
                    "the start method in joblib's workers is `loky`, so this launch will raise",
                    [started(outer), did(inner, _NO_ENV)],
                    EVERYWHERE,
                    _CONTEXTS[inner.form],
                    launch=outer,
                )


def _imports_again(timeline: Timeline, launch: Launch, call: SetStartMethod) -> bool:
    """A module that only guarded code imports is run again only if the worker needs it."""
    if IN_MAIN not in call.path or call.process is not timeline.main:
        return True
    modules = {each.unit for each in call.site.stack() if each.frame.function is None}
    modules.discard(timeline.entry)
    children = [each for each in launch.process.children if each.launch is launch]
    sent = (each.site.unit for child in children for each in child.payload.definitions)
    frames = (each for child in children for each in timeline.frames_of(child))
    named = (objects(value, Kind.MODULE) for each in frames for _, value in each.seen)
    used = (each.unit for found in named for each in found if isinstance(each, Scope))
    return not modules.isdisjoint([*sent, *used])
