"""What the compiler made of a kernel."""

import re
import subprocess
from importlib import metadata
from typing import NamedTuple

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

try:
    (PTXAS,) = (f.locate() for f in metadata.files("nvidia-cuda-nvcc") if f.stem == "ptxas")
except metadata.PackageNotFoundError:
    pytest.skip("needs ptxas: pip install 'cuda-toolkit[nvcc]'", allow_module_level=True)

# Loads, stores, moves and selections do not use the float64 unit.
FLOAT64 = re.compile(r"^\s*(add|sub|mul|fma|div|rcp|sqrt|min|max|setp|cvt)\.\S*f64", re.MULTILINE)


class Usage(NamedTuple):
    registers: int
    stack: int
    spilled: int


def assemble(ptx, folder):
    (folder / "kernel.ptx").write_text(ptx)
    command = [PTXAS, "-v", "-arch=sm_90a", "kernel.ptx"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    names = "registers", "bytes stack frame", "bytes spill stores"
    return Usage(*(int(re.search(rf"(\d+) {name}", log)[1]) for name in names))


def float64_in_loop(ptx):
    """The float64 instructions on the cheapest way round a loop.

    Where the time loop is the only one, that is an ordinary step, which takes no rare branch.
    """
    blocks = re.sub(r"(?m)(^\$L\w+:)|(\bbra\b.*;)", "\\2\0\\1", ptx).split("\0")
    labels = {found[1]: i for i, x in enumerate(blocks) if (found := re.match(r"(\$L\w+):", x))}
    costs = np.full((len(blocks),) * 2, np.inf)
    for i, block in enumerate(blocks):
        jump = re.search(r"(@\S+\s+)?\bbra\b\S*\s+(\S+);", block)
        targets = [labels[jump[2]]] if jump else []
        if (not jump or jump[1]) and "ret;" not in block and i + 1 < len(blocks):
            targets.append(i + 1)
        costs[i, targets] = len(FLOAT64.findall(block)) + 1e-6  # Zero would mean no edge.
    return round((costs + shortest_path(costs).T).min())
