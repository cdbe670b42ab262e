"""The `smdrepro` command."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import click

from smdrepro import __version__
from smdrepro.report.kinds import FigureFormat, Profile, TableFormat
from smdrepro.report.parameters import InputError
from smdrepro.report.results import GALLERY
from smdrepro.runner.agenda import make_agenda
from smdrepro.runner.catalogue import copy_notebook, find_notebooks
from smdrepro.runner.execution import run_agenda, usual_jobs
from smdrepro.runner.progress import AgendaProgress
from smdrepro.runner.settings import gather_settings
from smdrepro.runner.summary import SUMMARY, write_summary
from smdrepro.runner.terminal import print_notebooks, print_parameters, print_verdicts

FAILED, BAD_INPUT = 1, 2


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except KeyboardInterrupt:
        click.echo("Interrupted. Notebooks that had finished keep their results.", err=True)
        sys.exit(128 + signal.SIGINT)


def _one_of(kind: object) -> click.Choice:
    return click.Choice(get_args(kind), case_sensitive=False)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def commands() -> None:
    """Reproduce the theory of stochastic mirror descent from notebooks."""


@commands.command("list")
@click.argument("names", metavar="[NOTEBOOK]...", nargs=-1)
@_plain_errors()
def list_notebooks(names: tuple[str, ...]) -> None:
    """List the notebooks, or the parameters of those named."""
    notebooks = find_notebooks(names)
    if names:
        for notebook in notebooks:
            print_parameters(notebook)
    else:
        print_notebooks(notebooks)


@commands.command()
@click.argument("name", metavar="NOTEBOOK")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@_plain_errors()
def copy(name: str, folder: Path) -> None:
    """Copy a notebook into DIR, to edit it."""
    (notebook,) = find_notebooks([name])
    click.echo(copy_notebook(notebook, folder))


@commands.command()
@click.argument("names", metavar="[NOTEBOOK]...", nargs=-1)
@click.option("--profile", type=_one_of(Profile), help="The experiments' size.")
@click.option(
    "-p",
    "--parameter",
    "pairs",
    type=(str, str),
    multiple=True,
    metavar="NAME VALUE",
    help="Set a parameter in every notebook that has it.",
)
@click.option(
    "-f",
    "--file",
    "files",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="A YAML or JSON file of parameters, which may have a `grid`.",
)
@click.option(
    "--out",
    default="",
    metavar="DIR",
    help="The output folder.  [default: figures/, or figures/PROFILE/]",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Notebooks to run at once, sharing the cores.  [default: 4, or 1 at the paper profile]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Send batches to this Dask scheduler.")
@click.option(
    "--figure-format",
    type=_one_of(FigureFormat),
    help="Add a vector copy of each PNG figure.",
)
@click.option("--table-format", type=_one_of(TableFormat), help="Add a LaTeX copy of each table.")
@_plain_errors()
def run(
    names: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    files: tuple[Path, ...],
    out: str,
    jobs: int | None,
    **shorthands: str | None,
) -> None:
    """Run notebooks and judge their claims.

    A NOTEBOOK is a name from `smdrepro list` or an .ipynb file; the default is all of them.
    The exit status is 1 if a notebook breaks or a claim fails, and 2 for bad input.
    """
    given = dict(pairs) | {name: value for name, value in shorthands.items() if value is not None}
    agenda = make_agenda(find_notebooks(names), gather_settings(files, given), out)
    with AgendaProgress(len(agenda.distinct_runs)) as progress:
        ended_runs = run_agenda(agenda, jobs or usual_jobs(agenda), progress)
    print_verdicts(ended_runs)
    if agenda.runs[0].point:
        write_summary(agenda.folder, ended_runs)
        click.echo(f"Summary: {agenda.folder / SUMMARY}")
    elif not all(ended.error for ended in ended_runs):
        click.echo(f"Gallery: {agenda.folder / GALLERY}")
    if not all(ended.succeeded for ended in ended_runs):
        sys.exit(FAILED)
