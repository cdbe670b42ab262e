"""Turn a request into checked runs of notebooks, before anything runs or is written."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smdrepro.report.kinds import Profile
from smdrepro.report.locations import output_folder
from smdrepro.report.named_parts import as_text
from smdrepro.report.parameters import InputError, checked, portable, refuse_unknown
from smdrepro.runner.catalogue import Notebook
from smdrepro.runner.settings import GRID, Settings

_MOST_COMBINATIONS = 10_000
_LONGEST_NAME = 80


@dataclass(frozen=True)
class NotebookRun:
    """One notebook at one point of the grid. Without a grid, `point` is empty."""

    notebook: Notebook
    overrides: dict[str, Any]
    point: dict[str, Any]
    folder: Path

    @property
    def label(self) -> str:
        return f"{self.folder.name}/{self.notebook.name}" if self.point else self.notebook.name

    @property
    def experiment(self) -> str:
        """Equal for the runs that differ only in parameters which their notebook lacks."""
        return repr((self.notebook.name, self.overrides))


@dataclass(frozen=True)
class Agenda:
    folder: Path
    runs: list[NotebookRun]

    @property
    def distinct_runs(self) -> list[NotebookRun]:
        """The first run of each experiment. The others get a copy of its results."""
        first: dict[str, NotebookRun] = {}
        return [run for run in self.runs if first.setdefault(run.experiment, run) is run]


def make_agenda(notebooks: Sequence[Notebook], settings: Settings, out: str) -> Agenda:
    _check_names(notebooks, settings)
    size = math.prod(map(len, settings.grid.values()))
    if size > _MOST_COMBINATIONS:
        raise InputError(f"the grid has {size} combinations; the limit is {_MOST_COMBINATIONS}")
    profile = checked("profile", Profile, settings.fixed.get("profile", "default"))
    root = output_folder(out, profile)
    by_folder: dict[Path, list[NotebookRun]] = {}
    for values in itertools.product(*settings.grid.values()):
        combination = dict(zip(settings.grid, values, strict=True))
        runs = _runs_at(notebooks, settings.fixed, combination, root)
        if by_folder.setdefault(runs[0].folder, runs) is not runs:
            raise InputError(f"the grid has {runs[0].folder.name} twice")
    return Agenda(root, list(itertools.chain(*by_folder.values())))


def _check_names(notebooks: Sequence[Notebook], settings: Settings) -> None:
    known = {name for notebook in notebooks for name in notebook.parameters}
    names = [*settings.fixed, *settings.grid]
    if "out" in names:
        raise InputError("give the output folder with --out, not as a parameter")
    if "scheduler" in names and "scheduler" not in known:
        raise InputError("none of these notebooks has work to send to a scheduler")
    if GRID in names:
        raise InputError("a grid goes in a parameter file, given with -f")
    refuse_unknown("parameter", names, known - {"out"})


def _runs_at(
    notebooks: Sequence[Notebook], fixed: dict[str, Any], combination: dict[str, Any], root: Path
) -> list[NotebookRun]:
    given = fixed | combination
    overrides = []
    published: dict[str, Any] = {}
    for notebook in notebooks:
        values = notebook.checked_values(given)
        overrides.append({name: as_text(values[name]) for name in given if name in values})
        published |= portable(notebook.parameters, values)
    point = {name: published.get(name, "") for name in combination}
    folder = root / _folder_name(point) if point else root
    return [
        NotebookRun(notebook, chosen, point, folder)
        for notebook, chosen in zip(notebooks, overrides, strict=True)
    ]


def _folder_name(point: Mapping[str, Any]) -> str:
    """Such as seed=0,q=1.1. It starts with a parameter's name and has no separator of paths."""
    exact = ",".join(f"{name}={value}" for name, value in point.items())
    safe = re.sub(r"[^A-Za-z0-9_=,.+-]+", "_", exact)[:_LONGEST_NAME]
    if safe == exact:
        return exact
    return f"{safe}-{hashlib.sha256(exact.encode()).hexdigest()[:8]}"
