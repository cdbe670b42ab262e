"""The `smdrepro` command."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import click

from smdrepro.report.catalogue import find_notebooks
from smdrepro.report.kinds import FigureFormat, Profile
from smdrepro.report.parameters import InputError
from smdrepro.report.plan import make_plan
from smdrepro.report.progress import RunProgress
from smdrepro.report.publish import publish_files
from smdrepro.report.results import GALLERY
from smdrepro.report.runner import run_plan, usual_jobs
from smdrepro.report.settings import gather_settings
from smdrepro.report.summary import SUMMARY, summary_files
from smdrepro.report.terminal import print_notebooks, print_parameters, print_verdicts

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except KeyboardInterrupt:
        click.echo("Interrupted. Notebooks that had finished keep their results.", err=True)
        sys.exit(INTERRUPTED)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="smdrepro")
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
@click.argument("names", metavar="[NOTEBOOK]...", nargs=-1)
@click.option("--profile", type=click.Choice(get_args(Profile)), help="The experiments' size.")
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
    type=click.Choice(get_args(FigureFormat)),
    help="Add a vector copy of each PNG figure.",
)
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
    plan = make_plan(find_notebooks(names), gather_settings(files, given), out)
    with RunProgress(len(plan.jobs)) as progress:
        outcomes = run_plan(plan, jobs or usual_jobs(plan), progress)
    print_verdicts(outcomes)
    if plan.jobs[0].point:
        publish_files(plan.folder, summary_files(outcomes))
        click.echo(f"Summary: {plan.folder / SUMMARY}")
    elif not all(outcome.error for outcome in outcomes):
        click.echo(f"Gallery: {plan.folder / GALLERY}")
    if not all(outcome.succeeded for outcome in outcomes):
        sys.exit(FAILED)


def main() -> None:
    # Stop the kernels as Ctrl-C does when the terminal closes too, unless `nohup` says not to.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # A legacy code page has no ≤, which must not cost the verdicts of a long run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    commands(prog_name="smdrepro")
