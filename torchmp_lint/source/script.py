"""Decodes a Python file as the interpreter does, and splices text back into its bytes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from .errors import UnreadableError
from .text import Splice, spliced

# PEP 263. `tokenize.detect_encoding` misses a cookie in a file whose lines end in CR.
_COOKIE = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)
_EDITOR_SUFFIX = re.compile(r"(?i)^(utf-8|latin-1|iso-8859-1|iso-latin-1)-.*")


def _declared_encoding(data: bytes) -> str:
    cookie = _COOKIE.match(data)
    return _EDITOR_SUFFIX.sub(r"\1", cookie[1].decode().replace("_", "-")) if cookie else "utf-8"


def encoded(text: str) -> bytes:
    """The bytes that a script with this text would be saved as."""
    data = text.encode("utf-8", "replace")
    try:
        return text.encode(_declared_encoding(data), "replace")
    except (LookupError, ValueError):
        return data


class PythonFile:
    def __init__(self, path: Path, data: bytes) -> None:
        self._path = path
        self._bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._body = data[len(self._bom) :]
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UnreadableError.at(path, "it is UTF-16, which Python cannot run: save as UTF-8")
        if b"\0" in data:
            raise UnreadableError.at(path, "it holds null bytes, so it is not Python source")
        self._encoding = _declared_encoding(self._body)
        self.text = self._decode()

    def _decode(self) -> str:
        try:
            return self._body.decode(self._encoding)
        except UnicodeDecodeError as error:
            lines = (self._body[: error.start] + b"?").splitlines()
            reason = f"byte 0x{self._body[error.start]:02x} is not valid {self._encoding}"
            column = len(lines[-1].decode("utf-8", "replace"))
            raise UnreadableError.at(self._path, reason, len(lines), column) from None
        except (LookupError, ValueError):
            reason = f"it declares an unknown text encoding, {self._encoding}"
            raise UnreadableError.at(self._path, reason) from None

    def spliced(self, changes: Sequence[Splice]) -> bytes:
        offsets = self._byte_offsets({at for change in changes for at in change[:2]})
        pieces, done = [], 0
        try:
            for start, end, content in changes:
                pieces += [self._body[done : offsets[start]], content.encode(self._encoding)]
                done = offsets[end]
            body = b"".join(pieces) + self._body[done:]
            # An encoding with shift states can give the bytes after a splice another meaning.
            if body.decode(self._encoding) == spliced(self.text, changes):
                return self._bom + body
        except UnicodeError:
            pass
        raise UnreadableError.at(self._path, f"the edit cannot be written in {self._encoding}")

    def _byte_offsets(self, wanted: set[int]) -> dict[int, int]:
        """Count by decoding, since some encodings do not give back the bytes that they read."""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        offsets, characters, read = {}, 0, 0
        for offset in sorted(wanted):
            while characters < offset and read < len(self._body):
                chunk = self._body[read : read + offset - characters]
                characters += len(decoder.decode(chunk))
                read += len(chunk)
            offsets[offset] = read
        return offsets
