"""Threads, forks, signals, caches and limits: what needs a real process to show."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from problems import problem

import smdrepro as smd

BATCH = """
import numpy as np, smdrepro as smd
X = np.random.default_rng(0).standard_normal((9, 5)) / 3
def batch(n_steps):
    return smd.run_batch(X, np.ones(9), n_runs=300, n_steps=n_steps, order="shuffle", rng=1).w
"""
STEP = "import smdrepro as smd; print(smd.inverse_mirror_map(smd.ElasticNet(1), 5.0))"


def python(script, cwd=None, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def batch(seed):
    return smd.run_batch(*problem(9, 5), n_runs=300, n_steps=2000, order="iid", rng=seed).w


@pytest.fixture
def install(tmp_path):
    package = tmp_path / "smdrepro"
    shutil.copytree(
        Path(smd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    return package


def test_threads_get_the_serial_results():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(batch, range(8))), [batch(seed) for seed in range(8)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes(method):
    expected = batch(0)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(batch, [0]).get(timeout=300), expected)


def test_the_thread_count_changes_no_bit():
    script = BATCH + "print(batch(3000).tobytes().hex())"
    assert python(script, NUMBA_NUM_THREADS="1") == python(script, NUMBA_NUM_THREADS="5")


def test_ctrl_c_ends_a_run_that_would_take_years():
    # Tests started in the background inherit the signal as ignored.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += BATCH + "batch(1); print(flush=True); batch(1e15)"
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()


def test_a_second_process_loads_the_cache_but_never_stale_code(install):
    def call():
        return python(STEP, install.parent, NUMBA_DEBUG_CACHE="1", NUMBA_CACHE_DIR="")

    assert "data saved" in call()
    warm = call()
    assert "data loaded" in warm and "data saved" not in warm and warm.endswith("4.0\n")
    callee = install / "kernels" / "elementary.py"
    callee.write_text(callee.read_text().replace("minimum(maximum(x, low), high)", "0 * x"))
    assert call().endswith("5.0\n")


def test_it_runs_where_no_cache_can_be_written(install):
    # Files in the folders' places stop even root, whom permissions would not.
    blocked = install / "kernels" / "__pycache__"
    blocked.touch()
    places = dict(HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="")
    assert python(STEP, install.parent, **places) == "4.0\n"


def test_import_is_light_and_changes_no_numba_setting():
    script = """
        import sys, numba
        settings = dict(vars(numba.config))
        import smdrepro
        heavy = "matplotlib papermill sklearn torch pandas numba.cuda scipy.sparse scipy.optimize"
        print(sorted(set(heavy.split()) & set(sys.modules)), settings == vars(numba.config))
    """
    assert python(script) == "[] True\n"


def test_records_past_a_memory_cap_are_refused():
    script = """
        import resource, psutil, smdrepro as smd
        cap = psutil.Process().memory_info().vms + 2**28
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        try:
            smd.run([[1.0] * 100], [1.0], n_steps=1e6, record="iterates")
        except MemoryError as error:
            print(error)
    """
    assert python(script).startswith("record would take 0.8 GB")


def test_memory_does_not_grow_with_the_steps():
    def peak(n_steps):
        tracemalloc.start()
        smd.run(*problem(9, 5), n_steps=n_steps, order="shuffle", schedule=smd.PowerDecay(0.5))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(2_000_000) < 1.1 * peak(200_000)
