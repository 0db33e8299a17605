from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import FileRead
from ...timeline.facts import Tag
from ...timeline.happens_before import are_several
from ...timeline.timeline import Timeline
from ..catalogue import TracePoint, Violation, rule
from ..traces import did, forked, where_forked

_OLD_HDF5 = ", with older builds of HDF5; where workers are spawned, the handle does not pickle"


@rule("TMP504", "forked-file-handle", hides=("TMP202",))
def forked_file_handle(timeline: Timeline) -> Iterator[Violation]:
    """Several forked workers read through one file handle that their parent opened.

    They share one file position, so one worker's seek moves another's read. Plain files return the
    wrong records, and zip and npz files report corruption. HDF5 files do so with older builds only:
    h5py 3.16 reads them correctly. No handle can be pickled for a spawned worker.

    ## Example

    ```python
    class Packed(Dataset):
        def __init__(self, path):
            self.file = h5py.File(path)
    ```

    ## Use instead

    ```python
    class Packed(Dataset):
        def __getitem__(self, index):
            if self.file is None:
                self.file = h5py.File(self.path)
    ```

    ## Silent when

    Each worker opens the file itself, or the file is memory-mapped.
    """
    reads = [
        (read, launch)
        for child, launch in timeline.forked_workers()
        for read in child.all(FileRead)
        if read.handle.process is not child
    ]
    for read, launch in reads:
        handle = read.handle
        if are_several([other.process for other, _ in reads if other.handle is handle], handle):
            yield Violation(
                handle.site,
                "several forked workers read through this one handle, "
                "and move each other's position",
                [
                    TracePoint(handle.process, handle.site, "opens the file once"),
                    forked(launch),
                    did(read, "reads wherever another worker left off"),
                ],
                where_forked(timeline, launch) + _OLD_HDF5 * (handle.tag is Tag.HDF5),
                "open the file in each worker, at its first use.",
                about=frozenset({launch}),
                needs_several=True,
            )
