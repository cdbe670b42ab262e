"""Turn a request into checked jobs, before anything runs or is written."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smdrepro.report.catalogue import Notebook
from smdrepro.report.locations import output_folder
from smdrepro.report.parameters import InputError, portable, refuse_unknown, resolve
from smdrepro.report.settings import GRID, Settings

_MOST_COMBINATIONS = 10_000
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Job:
    """One notebook at one point of the grid. Without a grid, `point` is empty."""

    notebook: Notebook
    overrides: dict[str, Any]
    point: dict[str, Any]
    folder: Path

    @property
    def label(self) -> str:
        return f"{self.folder.name}/{self.notebook.name}" if self.point else self.notebook.name


@dataclass(frozen=True)
class Plan:
    folder: Path
    jobs: list[Job]


def make_plan(notebooks: Sequence[Notebook], settings: Settings, out: str) -> Plan:
    _check_names(notebooks, settings)
    size = math.prod(map(len, settings.grid.values()))
    if size > _MOST_COMBINATIONS:
        raise InputError(f"the grid has {size} combinations; the limit is {_MOST_COMBINATIONS}")
    # An unknown profile is refused below, before this folder is used.
    root = output_folder(out, str(settings.fixed.get("profile", "default")))
    jobs: dict[Path, list[Job]] = {}
    for values in itertools.product(*settings.grid.values()):
        combination = dict(zip(settings.grid, values, strict=True))
        batch = _jobs_at(notebooks, settings.fixed, combination, root)
        if jobs.setdefault(batch[0].folder, batch) is not batch:
            raise InputError(f"the grid has {batch[0].folder.name} twice")
    return Plan(root, list(itertools.chain(*jobs.values())))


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


def _jobs_at(
    notebooks: Sequence[Notebook], fixed: dict[str, Any], combination: dict[str, Any], root: Path
) -> list[Job]:
    given = fixed | combination
    overrides = []
    published: dict[str, Any] = {}
    for notebook in notebooks:
        try:
            values = resolve(notebook.parameters, given)
        except InputError as error:
            raise InputError(f"{notebook.name}: {error}") from None
        overrides.append({name: values[name] for name in given if name in values})
        published |= portable(notebook.parameters, values)
    point = {name: published.get(name, "") for name in combination}
    folder = root / _folder_name(point) if point else root
    return [
        Job(notebook, chosen | {"out": str(folder)}, point, folder)
        for notebook, chosen in zip(notebooks, overrides, strict=True)
    ]


def _folder_name(point: Mapping[str, Any]) -> str:
    """Such as seed=0,q=1.1. It starts with a parameter's name and has no separator of paths."""
    exact = ",".join(f"{name}={value}" for name, value in point.items())
    safe = re.sub(r"[^A-Za-z0-9_=,.+-]+", "_", exact)[:_LONGEST_NAME]
    if safe == exact:
        return exact
    return f"{safe}-{hashlib.sha256(exact.encode()).hexdigest()[:8]}"
