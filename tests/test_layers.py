"""Imports point one way."""

import ast
from pathlib import Path

import smdrepro

LEVELS = {"kernels": 0, "mnist": 2, "theory": 2, "sklearn": 2, "torch": 2, "report": 3, "runner": 4}
LEVELS["__main__"] = 4
PUBLIC_API = 1


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{alias.name}." for alias in node.names)


def test_no_module_imports_from_a_layer_above():
    root = Path(smdrepro.__file__).parent
    imports = [
        (path.relative_to(root).with_suffix("").parts[0], name.split(".")[1], path.name)
        for path in root.rglob("*.py")
        for name in imported_names(path)
        if name.startswith("smdrepro.")
    ]
    assert len(imports) > 100
    upward = [i for i in imports if LEVELS.get(i[1], PUBLIC_API) > LEVELS.get(i[0], PUBLIC_API)]
    assert upward == []
