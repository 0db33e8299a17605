"""Plain data as MessagePack. Decoding builds only the type asked for, so it can run no code."""

from __future__ import annotations

import os
from collections.abc import Hashable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

_T = TypeVar("_T")


def encode(value: object) -> bytes:
    """Raises UnicodeEncodeError for text with a lone surrogate."""
    return msgspec.msgpack.encode(value, enc_hook=os.fsencode)


def decode(data: bytes, kind: type[_T]) -> _T:
    """Raises ValueError unless the data has the shape that `kind` declares."""
    try:
        return cast("_T", _decoder(cast("Hashable", kind)).decode(data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(error) from None


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=lambda _, name: _path_of(name))


@lru_cache(maxsize=2**16)
def _path_of(name: bytes) -> Path:
    """One for each name, since a Path is slow to make and to hash."""
    return Path(os.fsdecode(name))
