"""Numbers as spreadsheets print them: with either decimal mark, thousands separators and accountants' minus signs."""

import re
import unicodedata

_TRUTHS = {"true": 1.0, "false": 0.0}


def _pattern(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?")


_NUMERAL = {".": _pattern(".", ", '’"), ",": _pattern(",", ". '’")}
_TO_PYTHON = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def parse(cell: str, mark: str) -> float | None:
    """The number that a cell shows, if it does with `mark` ("." or ",") as the decimal mark."""
    if len(cell) > 64:
        return None
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").lower()
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    elif cell.endswith("-"):
        cell = "-" + cell[:-1]
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMERAL[mark].fullmatch(cell) else _TRUTHS.get(cell)


def is_number(cell: str) -> bool:
    """Whether a cell shows a number with either decimal mark."""
    return parse(cell, ".") is not None or parse(cell, ",") is not None


def proven_mark(cell: str) -> str | None:
    """The decimal mark of a cell that is a number with only one of them: 1,5 is, and 1,500 is not."""
    point, comma = parse(cell, "."), parse(cell, ",")
    return None if (point is None) == (comma is None) else "." if comma is None else ","
