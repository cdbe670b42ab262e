"""Imports point one way, and only `simd/` reaches into Numba or LLVM."""

import ast
import inspect
from pathlib import Path

import smdrepro
from smdrepro.report.notebook import Report

LAYERS = [
    "simd errors",
    "parts",
    "kernels",
    "engine",
    "hindsight",
    "inputs",
    "results maps in_njit in_cuda runs online api __init__",
    "theory mnist sklearn torch migrations",
    "report",
    "runner __main__",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
ROOT = Path(smdrepro.__file__).parent


def imports():
    for path in ROOT.rglob("*.py"):
        place = path.relative_to(ROOT).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from ((place, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((place, f"{alias.name}.") for alias in node.names)


def test_no_module_imports_from_a_layer_above():
    own = [(place, name) for place, name in imports() if name.startswith("smdrepro.")]
    assert len(own) > 100
    public = LEVELS["api"]
    assert [x for x in own if LEVELS.get(x[1].split(".")[1], public) > LEVELS[x[0]]] == []


def test_numbas_internals_are_in_one_place():
    inner = ("llvmlite", "numba.core", "numba.cuda", "numba.misc")
    assert {place for place, name in imports() if name.startswith(inner)} == {"simd"}


def test_a_signature_can_be_read_though_matplotlib_is_imported_late():
    assert "caption" in inspect.signature(Report.figure).parameters
