"""Text files as people save them: gzipped or not, in Unicode or a Windows code page, with any line end."""

import codecs
import gzip
import os
import re
import zlib
from pathlib import Path

__all__ = ["read_text"]

# The UTF-32 marks come first, as one of them starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an old Office file",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF",
}


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The text of a file, with `\\n` for every line end.

    Args:
        path: the file, which may be gzipped.
        encoding: by default what a byte-order mark says, else UTF-16 or UTF-8 if the bytes are that, else
            Windows-1252. Other code pages cannot be told apart, so they must be named.
    """
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}). Copy or download it again.") from None
    for magic, kind in _NOT_TEXT.items():
        if data.startswith(magic):
            raise ValueError(f"{path} is {kind}, not text. Save it as CSV or plain text, in UTF-8.")
    encoding = encoding or _encoding(data)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Some are utf-8, cp1251 and shift_jis.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{path}, line {line}: the text is not {encoding}. Save it as UTF-8, or name its encoding, as in "
            "--encoding cp1251."
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    start = data[:4096]
    if start.count(0) > len(start) // 8:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    # Accents in Windows-1252 stand alone among ASCII letters, and next to never form a UTF-8 character.
    # Whole words of high bytes are another script.
    if re.search(rb"[\x80-\xff]{4}", data) or not data.decode("utf-8", "ignore").isascii():
        return "utf-8"
    return "cp1252"
