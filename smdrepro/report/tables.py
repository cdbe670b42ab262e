"""Tables as CSV."""

import csv
from collections.abc import Iterable
from io import StringIO


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
