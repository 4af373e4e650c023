"""From a file's bytes to its lines."""

import codecs
import io
from collections.abc import Iterator
from typing import Any

from gpuclust.io.source import Hints

_CHARACTERS = 1 << 20
_USUAL_ENCODINGS = ("utf-8", "cp1252", "utf-16")


def text_lines(file: Any, encoding: str, hints: Hints) -> Iterator[str]:
    """Each ends in a line feed. Those to skip and those above the header are emptied."""
    line = 1
    try:
        codec = codecs.lookup(encoding).name
        if codec == "utf-16" and not file.peek(2).startswith(codecs.BOM_UTF16_BE):
            codec = "utf-16-le"  # which needs no byte-order mark
        with io.TextIOWrapper(file, codec, errors="surrogateescape", newline="") as stream:
            while text := stream.read(_CHARACTERS) + stream.readline():
                # CRLF written in Windows' text mode becomes CR CR LF; DOS ends files with Ctrl-Z.
                text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
                text = text.removeprefix("\ufeff").removesuffix("\x1a").removesuffix("\n") + "\n"
                text.replace("\0", "\udc00").encode()  # fails at a NUL or an undecodable byte
                lines = io.StringIO(text).readlines()
                if line <= hints.last_line:
                    lines = ["\n" if hints.skips(n) else own for n, own in enumerate(lines, line)]
                yield from lines
                line += len(lines)
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is not a known encoding") from None
    except UnicodeError as error:
        place = f"line {line} or a later one"
        what = f"{encoding.upper()} text"
        if isinstance(error, UnicodeEncodeError):
            place = f"line {line + error.object.count(chr(10), 0, error.start)}"
            what += " (it has a NUL)" if error.object[error.start] == "\udc00" else ""
        others = " or ".join(f"--encoding {e}" for e in _USUAL_ENCODINGS if not codec.startswith(e))
        raise ValueError(
            f"{place} is not {what}; if the file is text, save it as UTF-8 or "
            f"name the encoding that it has, as in {others}"
        ) from None
    if line <= hints.last_line:
        raise ValueError(f"there is no line {hints.last_line:,}; the file has {line - 1:,}")
