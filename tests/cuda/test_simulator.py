"""What can be shown of the CUDA path with no GPU. Each needs a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["agreement", "on_card", "optimiser_on_card"])
def test_in_the_simulator(name):
    if name.startswith("optimiser"):
        pytest.importorskip("torch")
    tests = Path(__file__).with_name(f"test_{name}.py")
    quiet = ["-q", "-p", "no:cacheprovider", "-W", "ignore::RuntimeWarning"]
    done = python("-m", "pytest", *quiet, tests, NUMBA_ENABLE_CUDASIM="1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@pytest.mark.parametrize("prelude", ["", "import sys; sys.modules['numba_cuda'] = None"])
def test_without_a_gpu_or_the_extra_the_error_gives_the_remedy(prelude):
    script = f"{prelude}\nimport smdrepro as smd\nsmd.run_batch([[1]], [1], device='cuda')"
    done = python("-c", script, CUDA_VISIBLE_DEVICES="")
    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith("smdrepro.errors.DeviceError")
    assert "[cu13]" in last_line
