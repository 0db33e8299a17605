from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import ThreadWork
from ...timeline.frames import Site
from ...timeline.path_conditions import compatible
from ...timeline.timeline import Timeline
from ...timeline.uses import is_compared
from ..catalogue import Violation, rule
from ..traces import did, forked, where_forked


@rule("TMP105", "threads-lost-in-fork", hides=("TMP202",))
def threads_lost_in_fork(timeline: Timeline) -> Iterator[Violation]:
    """A forked child uses an object whose work is done by threads that its parent started.

    A fork copies the object and none of its threads, so the child waits for them for ever. The rule
    knows torch's `SummaryWriter`, which hangs at a flush or after ten events; a `ThreadPool`, or a
    `ThreadPoolExecutor` that has had a task; and Hugging Face's fast tokenizers, when the program
    turns `TOKENIZERS_PARALLELISM` on.

    ## Example

    ```python
    def act(writer):
        writer.add_scalar("return", play())

    mp.Process(target=act, args=(SummaryWriter("logs"),)).start()
    ```

    ## Use instead

    ```python
    def act(folder):
        SummaryWriter(folder).add_scalar("return", play())

    mp.Process(target=act, args=("logs",)).start()
    ```

    ## Silent when

    The child makes the object, or the parent has closed it. The child tests its
    process id. The library guards against forks, as tensorboardX does, and as the
    tokenizers do unless that variable is set.
    """
    for child, launch in timeline.forked_workers():
        running = {
            each.threads: each for each in timeline.before_fork(launch, ThreadWork) if each.starts
        }
        for each in timeline.before_fork(launch, ThreadWork):
            if each.ends and each.path <= launch.path and each.index < launch.index:
                running.pop(each.threads, None)
        for use in child.all(ThreadWork):
            start = running.get(use.threads)
            if not (start and use.waits and timeline.forked_at(launch, use)):
                continue
            if compatible(start.path, use.path) and not _minds_fork(timeline, use):
                yield Violation(
                    launch.handle.site,
                    f"this process is forked without the threads of {use.what} that it uses, "
                    "so it will hang",
                    [
                        did(start, "starts the threads"),
                        forked(launch),
                        did(use, "waits for them for ever"),
                    ],
                    where_forked(timeline, launch),
                    'set `TOKENIZERS_PARALLELISM` to "false".'
                    if isinstance(use.threads, str)
                    else "make it in the worker, or send the work to the parent through a queue.",
                    about=frozenset({launch}),
                    launch=launch,
                )
                break


def _minds_fork(timeline: Timeline, use: ThreadWork) -> bool:
    """Whether the child compares its process id, or its parent, with something."""
    return any(
        is_compared(Site(frame, None, call), result)
        for frame in timeline.frames_of(use.process)
        for call, _, result in frame.calls
        if frame.library_name(call) in ("os.getpid", "multiprocessing.parent_process")
    )
