"""The failures that are the caller's to mend, as opposed to faults of the linter."""


class UsageError(ValueError):
    """A path, option or setting is wrong. The message says which, and what might be meant."""


class WriteError(OSError):
    """Edits could not be written. Unless the message says otherwise, no file was changed."""
