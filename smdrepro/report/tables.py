"""Tables as CSV and as LaTeX."""

import csv
from collections.abc import Iterable, Sequence
from io import StringIO

from pylatexenc.latexencode import unicode_to_latex

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """A file that a spreadsheet reads as it was meant."""
    buffer = StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    text = buffer.getvalue()
    # Excel takes a file for UTF-8 only if it has a byte-order mark, which ASCII does not need.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_STARTS_A_FORMULA) else cell


def latex_bytes(rows: Sequence[Sequence[str]]) -> bytes:
    """A `tabular` with the rules of `booktabs`. The first row is the header."""
    header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).encode()


def _latex_text(cell: str) -> str:
    text = unicode_to_latex(" ".join(cell.split()), unknown_char_warning=False)
    # At the start of a row, these would be read as options of the line break before it.
    return f"{{{text}}}" if text.startswith(("[", "*")) else text
