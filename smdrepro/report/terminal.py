"""What the command line prints on standard output."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from smdrepro.report.catalogue import Notebook
from smdrepro.report.kinds import ByProfile
from smdrepro.report.markdown import measurement, prediction
from smdrepro.report.runner import Outcome

_STYLES = {"holds": "green", "corrected": "cyan", "fails": "bold red", "broke": "bold red"}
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


def print_verdicts(outcomes: Sequence[Outcome]) -> None:
    rows: list[list[str]] = []
    for outcome in outcomes:
        where = [outcome.job.folder.name] if outcome.job.point else []
        if outcome.error:
            rows.append([*where, outcome.job.notebook.name, "", "", "broke"])
        for claim_id, claim in outcome.claims.items():
            check = claim.checks[0]
            rows.append([*where, claim_id, measurement(check), prediction(check), claim.verdict])
    where = ["Combination"] if outcomes[0].job.point else []
    if rows:
        _print_table([*where, "Claim", "Measured", "Predicted", "Verdict"], rows)
    counts = Counter(row[-1] for row in rows)
    totals = ", ".join(f"{verdict}: {counts[verdict]}" for verdict in _STYLES)
    _console().print("", *_explanations(outcomes), totals, sep="\n", soft_wrap=True)


def _explanations(outcomes: Sequence[Outcome]) -> list[str]:
    lines = [f"{outcome.job.label} broke: {outcome.error}" for outcome in outcomes if outcome.error]
    for outcome in outcomes:
        for claim_id, claim in outcome.claims.items():
            lines += [
                f"{outcome.job.label}: {claim_id} fails: the {role} “{check.what}” measured "
                f"{measurement(check)} against {prediction(check)} ({check.outcome})"
                for role, check in claim.surprises()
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
