"""Find notebooks, and read their titles and parameters without running them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import numpy as np

import smdrepro
from smdrepro.report.locations import notebook_folder
from smdrepro.report.parameters import InputError, Parameter, declared_in, refuse_unknown, resolve


@dataclass(frozen=True)
class Notebook:
    path: Path
    title: str
    parameters: dict[str, Parameter]
    requirements: str  # The code of the cells with that tag.
    n_cells: int

    @property
    def name(self) -> str:
        return self.path.stem

    def checked_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter's value, if each has its type and they go together."""
        try:
            values = resolve(self.parameters, given)
            exec(self.requirements, {"np": np, "smd": smdrepro} | values)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        except Exception as error:
            raise InputError(f"{self.name}: its requirements raised {error!r}") from error
        return values


def find_notebooks(names: Sequence[str]) -> list[Notebook]:
    """Each name is a shipped notebook's or an .ipynb file's. None means all that are shipped."""
    shipped = {path.stem: path for path in sorted(notebook_folder().glob("[!.]*.ipynb"))}
    paths: dict[str, Path] = {}
    for name in names or shipped:
        path = Path(name)
        if path.suffix != ".ipynb" or not path.is_file():
            stem = name.removesuffix(".ipynb")
            refuse_unknown("notebook", [stem], shipped)
            path = shipped[stem]
        if not paths.setdefault(path.stem, path).samefile(path):
            raise InputError(f"two notebooks are named {path.stem}, so their results would mix")
    if not paths:
        raise InputError(f"there are no notebooks in {notebook_folder()}")
    return [read_notebook(path) for path in paths.values()]


def read_notebook(path: Path) -> Notebook:
    try:
        cells = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4).cells
        tagged = _tagged(cells, "parameters")
        if len(tagged) != 1:
            raise InputError(f"it needs one cell tagged `parameters`, and has {len(tagged)}")
        parameters = declared_in(tagged[0])
    except Exception as error:  # the cell is code, so it can raise anything
        raise InputError(f"cannot read the notebook {path}: {error}") from error
    text = next((cell.source for cell in cells if cell.cell_type == "markdown"), "")
    title = text.strip().partition("\n")[0].lstrip("# ")
    requirements = "\n".join(_tagged(cells, "requirements"))
    return Notebook(path.absolute(), title, parameters, requirements, len(cells))


def _tagged(cells: Sequence[Any], tag: str) -> list[str]:
    return [cell.source for cell in cells if tag in cell.metadata.get("tags", [])]


def copy_notebook(notebook: Notebook, folder: Path) -> Path:
    """A writable copy in `folder`, which never replaces a file."""
    copy = folder.expanduser() / notebook.path.name
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("xb") as file:
            file.write(notebook.path.read_bytes())
    except FileExistsError as error:
        raise InputError(f"{error.filename} exists already; choose another folder") from None
    return copy
