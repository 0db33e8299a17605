"""Remembers what has been worked out from each file's text, for as long as that stays the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ...index.project import Index
from ...source.recall import Recall
from ...syntax.outline import Outline
from ..resources import Resources
from . import codec
from .snapshot import digest_of

_T = TypeVar("_T")
_Entry = dict[bytes, dict[str, bytes]]
"""By a file's digest and a key. A value is decoded only if it is asked for."""


class _Stored(Recall):
    keeps = True

    def __init__(self, values: dict[str, bytes]) -> None:
        self.values, self.has_news = values, False

    def __call__(self, key: str, kind: type[_T], compute: Callable[[], _T]) -> _T:
        if key in self.values:
            with suppress(ValueError):
                return codec.decode(self.values[key], kind)
        value = compute()
        with suppress(UnicodeEncodeError):
            self.values[key], self.has_news = codec.encode(value), True
        return value


@contextmanager
def recalling(index: Index, resources: Resources) -> Iterator[None]:
    """While it is open, the index's outlines draw on the store."""
    workspace = index.workspace
    # A workspace that follows another has its outlines already, and unsaved text besides.
    if workspace.cache.get(Outline) or (store := resources.store()) is None:
        yield
        return
    key = ("texts", workspace.root, index.settings)
    last, used = store.load(key, _Entry) or {}, dict[bytes, _Stored]()

    def recall_for(path: Path) -> Recall:
        digest = digest_of(workspace, path) + path.suffix.encode(errors="replace")
        return used.setdefault(digest, _Stored(last.get(digest, {})))

    index.modules.recall_for = recall_for
    yield
    if any(each.has_news for each in used.values()):
        store.save(key, {digest: each.values for digest, each in used.items()})
