from __future__ import annotations

from collections.abc import Iterator

from ..analysis.events import Access, Read, Send, Write
from ..analysis.order import may_follow
from ..analysis.timeline import Timeline
from .catalogue import Fault, FixKind, rule
from .traces import EVERYWHERE, did, where_spawned


@rule("TMP307", "accidental-sharing", fix=FixKind.CLONE)
def accidental_sharing(timeline: Timeline) -> Iterator[Fault]:
    """A tensor that is shared only because it was pickled is changed in place, and read elsewhere.

    torch does not copy a tensor that it sends. It moves it to shared memory, in the sender too. So
    spawn's arguments, pool tasks and queue items are shared, and `state_dict()` holds no copies.
    Trials that look independent start from each other's results.

    ## Example

    ```python
    def trial(base):
        finetune(base)

    pool.map(trial, [model, model])
    ```

    ## Use instead

    ```python
    def trial(base):
        finetune(copy.deepcopy(base))
    ```

    ## Silent when

    `share_memory()` shows that sharing is meant, or the value is cloned first.
    """
    reads = [each for each in timeline.all(Read) if each.shared and not each.is_alias]
    for write in timeline.all(Write):
        for storage, send in sorted(write.shared.items(), key=lambda item: item[0].born):
            if not isinstance(send, Send):
                continue
            others: list[Access] = [
                each for each in (*reads, write) if each.shared.get(storage) is send
            ]
            if (
                reader := next((r for r in others if may_follow(write, r, storage)), None)
            ) is not None:
                yield Fault(
                    write.site,
                    "this changes a tensor that pickling has shared, so another process sees it change",
                    [
                        did(send, "pickling moves it to shared memory"),
                        did(write, "changes it in place"),
                        did(
                            reader,
                            "gets the changed values",
                            "another" if reader.process is write.process else "",
                        ),
                    ],
                    f"{where_spawned(send.launch) if send.launch and not send.is_task else EVERYWHERE}, silently",
                    "work on a clone or a deep copy. If sharing is meant, call `share_memory()`.",
                    about=frozenset({storage.root}),
                    event=write,
                )
                break
