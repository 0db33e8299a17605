"""The failures that are the caller's to mend, as opposed to faults of the linter."""

from pathlib import Path


class UsageError(ValueError):
    """A path, option or setting is wrong. The message says which, and what might be meant."""


class WriteError(OSError):
    """Edits could not be written. Unless the message says otherwise, no file was changed."""


class WorkerError(RuntimeError):
    """One of the linter's own processes died, so the check is incomplete."""

    def __init__(self, path: Path, status: int | None) -> None:
        super().__init__(path, status)
        self.path, self._status = path, status or 0

    def __str__(self) -> str:
        status = self._status
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return (
            f"a worker {how} while checking {self.path}, so the check is incomplete."
            " If memory ran out, use fewer jobs."
        )
