"""The table and the figures that compare the combinations of a grid."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smdrepro.report import markdown
from smdrepro.report.publish import publish_files
from smdrepro.report.results import GALLERY
from smdrepro.report.tables import csv_bytes, latex_bytes
from smdrepro.runner.execution import EndedRun

SUMMARY = "summary.md"
_COLUMNS = ["claim", "verdict", "measured", "relation", "predicted", "tolerance", "low", "high"]
# A spreadsheet would take = for a formula.
_WORDS = {"=": "close to", "≤": "at most", "≥": "at least"}


def write_summary(folder: Path, ended_runs: Sequence[EndedRun]) -> None:
    """Replace the summary of an earlier grid, and its figures."""
    page = folder / SUMMARY
    earlier = page.read_text(encoding="utf-8", errors="replace") if page.exists() else ""
    files = _summary_files(ended_runs)
    publish_files(folder, files)
    for name in set(re.findall(r"\]\((summary[-.][\w.+-]+)\)", earlier)) - files.keys():
        (folder / name).unlink(missing_ok=True)


def _summary_files(ended_runs: Sequence[EndedRun]) -> dict[str, bytes]:
    """A row for each claim at each combination, with a claim's rows together."""
    from smdrepro.runner.grid_figures import grid_figures  # Matplotlib is slow to import.

    header = ["folder", *ended_runs[0].run.point, "notebook", *_COLUMNS]
    rows = [
        [ended.run.folder.name, *ended.run.point.values(), ended.run.notebook.name, *cells]
        for ended in ended_runs
        for cells in _claim_cells(ended)
    ]
    rows.sort(key=lambda row: (row[-len(_COLUMNS) - 1], row[-len(_COLUMNS)]))
    texts = [[*map(str, row[: -len(_COLUMNS)]), *map(_text, row[-len(_COLUMNS) :])] for row in rows]
    files = {"summary.csv": csv_bytes([header, *rows]), **grid_figures(ended_runs)}
    if any(ended.run.overrides.get("table_format") == "latex" for ended in ended_runs):
        files["summary.tex"] = latex_bytes([row[1:] for row in [header, *texts]])
    shown = [
        [f"[gallery]({folder}/{GALLERY})", *(cell and markdown.as_code(cell) for cell in cells)]
        for folder, *cells in texts
    ]
    blocks = [
        "# Grid summary",
        *(f"![{name}]({name})" for name in files if name.endswith(".png")),
        markdown.table(header, shown),
        ", ".join(f"[{name}]({name})" for name in files if not name.endswith(".png")),
    ]
    return files | {SUMMARY: ("\n\n".join(blocks) + "\n").encode()}


def _claim_cells(ended: EndedRun) -> list[list[Any]]:
    if ended.error:
        return [["", "broke", *[""] * (len(_COLUMNS) - 2)]]
    return [
        [
            *(claim_id, claim.verdict, claim.measured, _WORDS[claim.checks[0].relation]),
            *(claim.predicted, claim.tolerance, *(claim.checks[0].interval or ("", ""))),
        ]
        for claim_id, claim in ended.claims.items()
    ]


def _text(value: Any) -> str:
    return markdown.number(value) if isinstance(value, float) else value
