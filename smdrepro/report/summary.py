"""The one table that compares the combinations of a grid."""

from collections.abc import Sequence
from typing import Any

from smdrepro.report import markdown
from smdrepro.report.results import GALLERY
from smdrepro.report.runner import Outcome
from smdrepro.report.tables import csv_bytes

SUMMARY = "summary.md"
_COLUMNS = ["claim", "verdict", "measured", "relation", "predicted", "tolerance"]
# A spreadsheet would take = for a formula.
_WORDS = {"=": "close to", "≤": "at most", "≥": "at least"}


def summary_files(outcomes: Sequence[Outcome]) -> dict[str, bytes]:
    """A row for each claim at each combination, with a claim's rows together."""
    header = ["folder", *outcomes[0].job.point, "notebook", *_COLUMNS]
    rows = [
        [outcome.job.folder.name, *outcome.job.point.values(), outcome.job.notebook.name, *cells]
        for outcome in outcomes
        for cells in _claim_cells(outcome)
    ]
    rows.sort(key=lambda row: (row[-len(_COLUMNS) - 1], row[-len(_COLUMNS)]))
    shown = [[f"[gallery]({row[0]}/{GALLERY})", *map(_cell, row[1:])] for row in rows]
    page = f"# Grid summary\n\n{markdown.table(header, shown)}\n"
    return {"summary.csv": csv_bytes([header, *rows]), SUMMARY: page.encode()}


def _claim_cells(outcome: Outcome) -> list[list[Any]]:
    if outcome.error:
        return [["", "broke", "", "", "", ""]]
    return [
        [claim_id, c.verdict, c.measured, _WORDS[c.checks[0].relation], c.predicted, c.tolerance]
        for claim_id, c in outcome.claims.items()
    ]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return markdown.number(value)
    return markdown.as_code(value) if value != "" else ""
