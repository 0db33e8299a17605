from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import FileRead, Process
from ...timeline.facts import Tag
from ...timeline.happens_before import are_several
from ...timeline.timeline import Timeline
from ...timeline.uses import asks_which_process
from ..catalogue import TracePoint, Violation, rule
from ..traces import did, forked, where_forked

_OLD_HDF5 = ", with older builds of HDF5; where workers are spawned, the handle does not pickle"


@rule("TMP504", "forked-file-handle", hides=("TMP202",))
def forked_file_handle(timeline: Timeline) -> Iterator[Violation]:
    """Several forked workers read through one file handle that their parent opened.

    They share one file position, so one worker's seek moves another's read. Plain files return the
    wrong records, and zip and npz files report corruption. The video readers of OpenCV, PyAV and
    decord return the wrong frames, raise or hang. No handle can be pickled for a spawned worker.

    ## Example

    ```python
    class Packed(Dataset):
        def __init__(self, path):
            self.file = zipfile.ZipFile(path)
    ```

    ## Use instead

    ```python
    class Packed(Dataset):
        def __getitem__(self, index):
            if self.file is None:
                self.file = zipfile.ZipFile(self.path)
    ```

    ## Silent when

    Each worker opens the file itself, or keeps it in a cache by process id, or the file is
    memory-mapped. An HDF5 file is a near miss: only older builds fail, and h5py 3.16 does not.
    """
    reads = [
        (read, launch)
        for child, launch in timeline.forked_workers()
        for read in child.all(FileRead)
        if read.handle.process is not child and not _reopens(timeline, child, read)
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
                near_miss=handle.tag is Tag.HDF5,
                about=frozenset({launch}),
                needs_several=True,
            )


def _reopens(timeline: Timeline, child: Process, read: FileRead) -> bool:
    """Whether the worker asks which process it is, and may read a handle of its own there."""
    return asks_which_process(timeline.frames_of(child)) and any(
        other.site.node is read.site.node and other.handle.process is child
        for other in child.all(FileRead)
    )
