"""Tiny notebooks for the tests, and ways to run them."""

import json

import nbformat
from click.testing import CliRunner
from papermill.translators import translate_parameters

from smdrepro.report import Report, at_most
from smdrepro.runner.cli import commands

PARAMETERS = """\
from smdrepro.report import (
    AnyLoss, AnyPotential, Exponent, FigureFormat, Folder, PositiveFloat, PositiveInt, Profile,
    Seed, TableFormat, by_profile
)

profile: Profile = "default"
seed: Seed = 0
out: str = ""
figure_format: FigureFormat = "png"
table_format: TableFormat = "csv"
scheduler: str = ""
n_runs: PositiveInt = by_profile(2, 20, 200)  # independent runs
eta: PositiveFloat = 0.5
qs: list[Exponent] = [1.5, 3]
verbose: bool = True
label: str = "plain"
data_dir: Folder = ""
mirrors: list[AnyPotential] = ["QNorm(3)"]
loss: AnyLoss = "SquareLoss()"
steps: list[PositiveFloat] = []
"""

REQUIREMENTS = """\
from smdrepro.report import require

require(n_runs >= len(qs), "n_runs must be at least the number of qs")
"""

CLAIM = """\
report.file(report.name + ".txt", repr(report.rng("draw").random()), "A random number.")
report.claim(
    report.name + "-claim",
    source="Fixture",
    statement="The step is at most 1.",
    check=at_most("step", eta, 1),
    control=at_most("step plus 1", eta + 1, 1),
)
"""


def write_cells(path, parameters, *cells):
    tags = {REQUIREMENTS: ["requirements"]}
    notebook = nbformat.v4.new_notebook(
        cells=[
            nbformat.v4.new_markdown_cell(f"# About {path.stem}"),
            nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}),
            *(
                nbformat.v4.new_code_cell(cell, metadata={"tags": tags.get(cell, [])})
                for cell in cells
            ),
        ],
        metadata={
            "kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}
        },
    )
    nbformat.write(notebook, path)
    return path


def write_notebook(folder, name, *cells):
    """A notebook with one claim and one file, which runs `cells` before it finishes."""
    start = f"from smdrepro.report import Report, at_most\nreport = Report({name!r}, globals())"
    return write_cells(
        folder / f"{name}.ipynb", PARAMETERS, start, REQUIREMENTS, CLAIM, *cells, "report.finish()"
    )


def start_report(name, out, **overrides):
    """A report in this process, in the state that papermill leaves a kernel in."""
    overrides["out"] = str(out)
    injected = translate_parameters("python3", "python", overrides)
    namespace = {"In": ["", PARAMETERS, injected]}
    exec(PARAMETERS + injected, namespace)
    return Report(name, namespace), namespace


def finish_with_claim(report, measured=0.5, **remarks):
    report.file(f"{report.name}.txt", str(measured), "The measurement.")
    report.claim(
        f"{report.name}-claim",
        source="Fixture",
        statement="It is at most 1.",
        check=at_most("it", measured, 1),
        control=at_most("a larger one", 7, 1),
        **remarks,
    )
    report.finish()


def smdrepro(*arguments):
    """The command, in this process."""
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def results_in(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((folder / "results.json").read_bytes(), parse_constant=refuse)


def published_files(folder):
    paths = [*folder.iterdir(), *folder.glob("data/*")]
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.is_file()
    }
