from __future__ import annotations

from collections.abc import Iterator

from ...models.tables.unpicklable import IN_WORKER
from ...settings.hosts import ALL_HOSTS
from ...settings.launchers import Pickler, Start
from ...timeline.events import Send, Setting
from ...timeline.facts import Tag
from ...timeline.timeline import Timeline
from ...timeline.values import PRIMITIVES, Class, Function, Kind, Obj, Refused
from ..catalogue import FixKind, TracePoint, Violation, rule
from ..configured import lines_against
from ..traces import EVERYWHERE, did, where_spawned

_Culprit = Obj | Function | Refused

_OBJECTS = {
    Kind.FILE: "an open file",
    Kind.PROCESS: "a process that has been started",
    Kind.POOL: "a pool",
    Kind.THREAD_POOL: "a thread pool",
    Kind.MANAGER: "a manager",
    Kind.THREAD: "a thread",
    Kind.THREAD_QUEUE: "a `queue.Queue`",
}
_REFUSED = "and cannot be pickled", "pickles it, and fails"
_NAME_IT = "drop a leading underscore of a private method, and give a wrapper `functools.wraps`."
_LOST = "which cannot find it by its name", "pickles its name, which the worker lacks"


@rule("TMP202", "unpicklable-payload", fix=FixKind.CONTEXT, hides=("TMP307",))
def unpicklable_payload(timeline: Timeline) -> Iterator[Violation]:
    """A worker that may be spawned, or a pool task, is handed something that does not pickle.

    A forked worker inherits its arguments. A spawned one gets them by pickle, as every pool task
    does. Pickle refuses these, at any depth:

    - lambdas, local functions and classes, also as the factory of a `defaultdict` or inside `map`;
    - generators, as from `Path.glob`, and a dictionary's `keys()`, `values()` and `items()`;
    - modules, as in `self.rng = np.random`, and an `lru_cache` around a bound method;
    - thread locks, open files, SQLite connections, a `SummaryWriter`, a progress bar, TorchScript
      modules, and OpenCV's objects;
    - a wrapper whose `__getattr__` only forwards to one of its attributes;
    - in a task, the queues, locks and shared values of `multiprocessing`.

    What a notebook, a package's `__main__.py` or the main guard defines cannot be found by the
    child. Nor can a bound `__private` method, or one whose decorator lacks `functools.wraps`.

    ## Example

    ```python
    dataset = Images(transform=lambda image: image / 255)
    batches = iter(DataLoader(dataset, num_workers=2))
    ```

    ## Use instead

    ```python
    def scale(image):
        return image / 255

    dataset = Images(transform=scale)
    ```

    ## Silent when

    The program asks for fork (pool tasks aside); a `__getstate__` or a cloudpickle wrapper takes
    care of the object; a module-level function is wrapped with `functools.wraps`. An object is a
    near miss if the program calls `copyreg.pickle`.
    """
    has_reducers = any(each.name == "copyreg.pickle" for each in timeline.all(Setting))
    for send in timeline.all(Send):
        launch = send.launch
        if launch is None:
            continue
        by_runtime = all(start is Start.RUNTIME for _, start in launch.starts)
        spawned = bool(timeline.spawns(launch.starts))
        # dill takes locks and open files as well.
        if not (send.is_task or spawned or by_runtime) or send.pickler is Pickler.DILL:
            continue
        by_value = by_runtime or send.pickler.sends_code
        refused = [e for e in send.payload.unpicklable if not (by_value and _goes_by_value(e))]
        if send.pickler is Pickler.CLOUDPICKLE:
            refused = [each for each in refused if not _may_go_as_text(each)]
        refused += send.payload.primitives if send.is_task else []
        by_name = (e for e in send.payload.definitions if e not in send.payload.serialised)
        lost = [each for each in by_name if spawned and not by_value and _is_lost(each)]
        lost += send.payload.misnamed * (not send.pickler.sends_code)
        for culprit in sorted(refused or lost, key=lambda e: any(lines_against(e.path)))[:1]:
            is_method = not refused and culprit in send.payload.misnamed
            what = _describe_method(culprit) if is_method else _describe(culprit)
            always = send.is_task and (is_method or bool(refused))
            problem, note = _REFUSED if refused else _LOST
            verb = "has" if isinstance(culprit, Refused) else "makes"
            yield Violation(
                send.call,
                f"{what} is sent to another process, {problem}",
                [
                    TracePoint(
                        send.process,
                        culprit.site,
                        f"{verb} {what.removesuffix(',')}",
                        path=culprit.path,
                    ),
                    did(
                        send,
                        f"gets the loader, whose first pass {note}" if launch.is_assumed else note,
                    ),
                ],
                EVERYWHERE if always else where_spawned(launch),
                _NAME_IT if is_method else _cure(culprit, is_refused=bool(refused)),
                near_miss=has_reducers and not isinstance(culprit, Function | Class),
                about=frozenset({launch}),
                launch=launch,
                hosts=ALL_HOSTS
                if always or not spawned
                else timeline.spawning_hosts(launch.starts),
            )


def _cure(culprit: _Culprit, *, is_refused: bool) -> str:
    if isinstance(culprit, Refused):
        return culprit.refusal.cure
    if isinstance(culprit, Obj) and culprit.kind in PRIMITIVES:
        return "use a manager's, or hand it to the pool's initializer."
    if not _goes_by_value(culprit):
        return IN_WORKER
    module = "a module" if is_refused else "an imported module"
    return f"define it at the top level of {module}, or send it through the runtime's context."


def _describe_method(function: _Culprit) -> str:
    assert isinstance(function, Function)
    return f"the {'wrapper' if function.is_local else 'private method'} `{function.code.name}`"


def _goes_by_value(value: _Culprit) -> bool:
    if isinstance(value, Refused):
        return value.refusal.goes_by_value
    return isinstance(value, Function | Class)


def _may_go_as_text(value: _Culprit) -> bool:
    """cloudpickle sends the contents of a text file that is open for reading."""
    if not isinstance(value, Obj) or value.kind is not Kind.FILE:
        return False
    return value.tag is Tag.READ_TEXT or value.maker not in ("builtins.open", "h5py.File")


def _is_lost(definition: Function | Class) -> bool:
    """Whether a worker that imports the program does not get this definition."""
    is_named = not definition.site.frame.function or _is_declared_global(definition)
    return not definition.at_import and not definition.is_local and is_named


def _is_declared_global(definition: Function | Class) -> bool:
    names = definition.site.frame.scope.names
    return isinstance(definition, Function) and definition.code.name in names.globals


def _describe(value: _Culprit) -> str:
    if isinstance(value, Refused):
        return value.refusal.what
    if isinstance(value, Obj) and value.kind in (Kind.THREAD_LOCK, *PRIMITIVES):
        return f"a `{value.maker}`"
    if not isinstance(value, Function | Class):
        return _OBJECTS.get(value.kind, "a generator")
    name = value.code.name if isinstance(value, Function) else value.name
    if name == "<lambda>":
        return "a lambda"
    if value.is_local:
        return f"the local {'function' if isinstance(value, Function) else 'class'} `{name}`"
    unit = value.site.unit
    place = "a package's `__main__.py`" if unit.path.name == "__main__.py" else "the main guard"
    place = "a notebook" if unit.source.is_notebook else place
    place = "only the parent" if _is_declared_global(value) else place
    return f"`{name}`, which {place} defines,"
