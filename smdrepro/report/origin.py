"""What a running notebook, or the script exported from one, can find out about its own source."""

import ast
import re
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from smdrepro.report.parameters import InputError, Parameter, declared_in, refuse_unknown

# Python, Jupyter and VS Code each name the file in a variable. Plain papermill does not.
_FILE_VARIABLES = ("__file__", "__session__", "__vsc_ipynb_file__")
_DECLARES_PROFILE = re.compile(r"^profile *:", re.MULTILINE)


def file_stem(name: str, namespace: Mapping[str, Any]) -> str:
    """The stem of the file that is running, which differs from `name` in a renamed copy."""
    for variable in _FILE_VARIABLES:
        path = Path(namespace.get(variable) or "")
        # A kernel inherits the variable from a notebook that merely launched it.
        if path.is_file() and b"Report(" in path.read_bytes():
            return path.stem
    return name


def declared_parameters(namespace: Mapping[str, Any]) -> dict[str, Parameter]:
    """Those of the cells that the kernel has executed, or else of the script."""
    cells = namespace.get("In", [])
    positions = [index for index, cell in enumerate(cells) if _DECLARES_PROFILE.search(cell)]
    if not positions:
        if "__file__" in namespace:
            return declared_in(_parameters_of_script(namespace["__file__"]))
        raise InputError("run the parameters cell first; it must declare `profile: Profile`")
    declared = declared_in(cells[positions[-1]])
    # papermill only warns of a name that it does not know, and injects it all the same.
    for cell in cells[positions[-1] + 1 :]:
        if cell.startswith("# Parameters\n"):
            injected = re.findall(r"^(?!PAPERMILL_)(\S+) = ", cell, re.MULTILINE)
            refuse_unknown("parameter", injected, declared)
    return declared


def _parameters_of_script(path: str) -> str:
    """The imports and annotated assignments that come before the report starts."""
    with tokenize.open(path) as file:
        statements = ast.parse(file.read()).body
    lines = []
    for statement in statements:
        line = ast.unparse(statement)
        if isinstance(statement, ast.Import | ast.ImportFrom | ast.AnnAssign):
            lines.append(line)
        elif "Report(" in line:
            break
    return "\n".join(lines)
