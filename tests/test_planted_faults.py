"""The claims can fail: an error of 1% in a kernel turns them, and the exit status."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import smdrepro
from smdrepro.report.locations import notebook_folder

FAULTS = {
    "mirror step": (
        "steps.py",
        "return eta * slope",
        "return 1.01 * eta * slope",
        "sgd-conservation",
    ),
    "divergence": (
        "potentials.py",
        "return 0.5 * (w - v)",
        "return 0.505 * (w - v)",
        "smd-conservation",
    ),
    "projection": ("projections.py", "= 1 / total,", "= 1.01 / total,", "special-cases"),
}


@pytest.mark.parametrize(("file", "right", "wrong", "claim"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_a_kernel_fails_a_claim(file, right, wrong, claim, tmp_path, monkeypatch):
    package = tmp_path / "smdrepro"
    no_cache = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(smdrepro.__file__).parent, package, ignore=no_cache)
    source = package / "kernels" / file
    text = source.read_text(encoding="utf-8")
    assert text.count(right) == 1
    source.write_text(text.replace(right, wrong), encoding="utf-8")

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    notebook = notebook_folder() / "conservation_laws.ipynb"
    command = [
        sys.executable,
        "-m",
        "smdrepro",
        "run",
        notebook,
        "--profile",
        "quick",
        "--out",
        "out",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    results = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))
    assert results["claims"][claim]["verdict"] == "fails"
