"""The parameter values that a user asks for, from files and from the command line."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError

from smdrepro.report.parameters import InputError
from smdrepro.report.spelling import as_list, load_yaml

GRID = "grid"


@dataclass
class Settings:
    """Values as they were spelt: one for each fixed parameter, and a list for each grid axis."""

    fixed: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)

    def override(self, later: Settings) -> None:
        for name in [*later.fixed, *later.grid]:
            self.fixed.pop(name, None)
            self.grid.pop(name, None)
        self.fixed |= later.fixed
        self.grid |= later.grid


def gather_settings(files: Iterable[Path], pairs: Mapping[str, str]) -> Settings:
    """A later file wins over an earlier one, and a pair wins over every file."""
    settings = Settings()
    for path in files:
        try:
            settings.override(_parse(path.read_bytes()))
        except (OSError, ValueError, YAMLError) as error:
            raise InputError(
                f"cannot read the parameter file {path} (YAML or JSON, in UTF-8 or UTF-16): {error}"
            ) from error
    settings.override(Settings(dict(pairs)))
    return settings


def _parse(content: bytes) -> Settings:
    fixed = _mapping(load_yaml(content) or {}, "it must have a line `name: value` per parameter")
    axes = _mapping(fixed.pop(GRID, {}), "`grid:` must be followed by indented `name: [values]`")
    if twice := fixed.keys() & axes.keys():
        raise ValueError(f"{min(twice)} is set both in the grid and outside it")
    if empty := [name for name, values in axes.items() if not values]:
        raise ValueError(f"the grid has no values for {empty[0]}")
    return Settings(fixed, {name: as_list(values) for name, values in axes.items()})


def _mapping(node: Any, complaint: str) -> dict[str, Any]:
    if not isinstance(node, dict):
        raise ValueError(complaint)
    return {str(name): value for name, value in node.items()}
