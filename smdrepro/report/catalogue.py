"""Find notebooks, and read their titles and parameters without running them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nbformat

from smdrepro.report.locations import notebook_folder
from smdrepro.report.parameters import InputError, Parameter, declared_in, refuse_unknown


@dataclass(frozen=True)
class Notebook:
    path: Path
    title: str
    parameters: dict[str, Parameter]
    n_cells: int

    @property
    def name(self) -> str:
        return self.path.stem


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
        tagged = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
        if len(tagged) != 1:
            raise InputError(f"it needs one cell tagged `parameters`, and has {len(tagged)}")
        parameters = declared_in(tagged[0].source)
    except Exception as error:  # the cell is code, so it can raise anything
        raise InputError(f"cannot read the notebook {path}: {error}") from error
    text = next((cell.source for cell in cells if cell.cell_type == "markdown"), "")
    title = text.strip().partition("\n")[0].lstrip("# ")
    return Notebook(path.absolute(), title, parameters, len(cells))
