"""What the command line prints on standard output."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from smdrepro.report.kinds import ByProfile
from smdrepro.report.markdown import measurement, prediction
from smdrepro.runner.catalogue import Notebook
from smdrepro.runner.execution import EndedRun

_STYLES = {
    "holds": "green",
    "corrected": "cyan",
    "inconclusive": "yellow",
    "fails": "bold red",
    "broke": "bold red",
}
_WIDTH_IN_A_PIPE = 200


def print_notebooks(notebooks: Sequence[Notebook]) -> None:
    _print_table(["Notebook", "Title"], [[notebook.name, notebook.title] for notebook in notebooks])
    _console().print("\n`smdrepro list NOTEBOOK` shows a notebook's parameters.")


def print_parameters(notebook: Notebook) -> None:
    _console().print(f"{notebook.name}: {notebook.title}\n")
    rows = [
        [name, parameter.annotation, _default(parameter.default), parameter.comment]
        for name, parameter in notebook.parameters.items()
    ]
    _print_table(["Parameter", "Type", "Default (quick / default / paper)", "Meaning"], rows)
    _console().print()


def print_verdicts(ended_runs: Sequence[EndedRun]) -> None:
    rows: list[list[str]] = []
    for ended in ended_runs:
        where = [ended.run.folder.name] if ended.run.point else []
        if ended.error:
            rows.append([*where, ended.run.notebook.name, "", "", "broke"])
        for claim_id, claim in ended.claims.items():
            check = claim.checks[0]
            rows.append([*where, claim_id, measurement(check), prediction(check), claim.verdict])
    where = ["Combination"] if ended_runs[0].run.point else []
    if rows:
        _print_table([*where, "Claim", "Measured", "Predicted", "Verdict"], rows)
    counts = Counter(row[-1] for row in rows)
    totals = ", ".join(f"{verdict}: {counts[verdict]}" for verdict in _STYLES)
    _console().print("", *_explanations(ended_runs), totals, sep="\n", soft_wrap=True)


def _explanations(ended_runs: Sequence[EndedRun]) -> list[str]:
    lines = [f"{ended.run.label} broke: {ended.error}" for ended in ended_runs if ended.error]
    for ended in ended_runs:
        for claim_id, claim in ended.claims.items():
            if claim.verdict == "inconclusive":
                lines.append(f"{ended.run.label}: {claim_id} is inconclusive. {claim.reason}")
            lines += [
                f"{ended.run.label}: {claim_id} fails: the {role} “{check.what}” measured "
                f"{measurement(check)} against {prediction(check)} ({check.outcome})"
                for role, check in claim.surprises()
                if check.outcome in ("refuted", "undefined")
            ]
    return lines


def _default(value: object) -> str:
    return " / ".join(map(repr, astuple(value))) if isinstance(value, ByProfile) else repr(value)


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    columns = [Column(title, overflow="fold") for title in header]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
    _console().print(table)


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    return console
