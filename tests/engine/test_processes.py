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

import numba
import pytest
from llvmlite import binding
from numpy.testing import assert_array_equal
from problems import problem

import smdrepro as smd
from smdrepro.engine import capacity
from smdrepro.simd import cache
from smdrepro.simd.jit import Kernel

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


def test_the_cache_is_used_but_never_stale_or_damaged(install, tmp_path):
    def call():
        script = "from smdrepro.simd import cache; real = cache._save\n"
        script += "cache._save = lambda *given: print('compiled') or real(*given)\n" + STEP
        return python(
            script, install.parent, NUMBA_CACHE_DIR=str(tmp_path / "cache"), PYTHONPATH=""
        )

    assert call() == "compiled\n4.0\n"
    assert call() == "4.0\n"
    (file,) = (tmp_path / "cache").rglob("*.nbc")
    assert binding.get_host_cpu_name() in file.name and numba.__version__ in file.name
    whole = file.read_bytes()
    for damaged in (b"", whole[:999], whole[:2000] + bytes(500) + whole[2500:]):
        file.write_bytes(damaged)
        assert call() == "compiled\n4.0\n"
    callee = install / "simd" / "packs.py"
    callee.write_text(callee.read_text().replace("minimum(maximum(x, low), high)", "0 * x"))
    assert call() == "compiled\n5.0\n"


def test_an_edited_subclass_runs_its_new_code(tmp_path):
    for factor in (2, 3):
        (tmp_path / "own.py").write_text(
            "import smdrepro as smd\n"
            "class Own(smd.Euclidean):\n"
            f"    def mirror(self, w): return {factor} * w  {'#' * factor}\n"
        )
        script = "import own, smdrepro as smd; print(smd.mirror_map(own.Own(), 1.0))"
        assert python(script, tmp_path) == f"{factor}.0\n"


def test_the_cache_drops_the_files_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_BYTES", 10**6)
    (tmp_path / "smdrepro").mkdir()
    for age in range(3):
        (file := tmp_path / "smdrepro" / f"{age}.nbc").write_bytes(bytes(400_000))
        os.utime(file, (0, 1000 - age))
    assert Kernel(lambda x: x + 0.125)(1.0) == 1.125
    assert sorted(file.stem for file in tmp_path.rglob("?.nbc")) == ["0", "1"]


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    # A file in the folder's place stops even root, whom permissions would not.
    (blocked := tmp_path / "blocked").touch()
    assert (
        python(STEP, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="") == "4.0\n"
    )


def test_a_fork_while_another_thread_compiles(tmp_path):
    script = """
        import os, signal, threading, smdrepro as smd
        from smdrepro.simd import cache
        inside, real = threading.Event(), cache._load
        cache._load = lambda path: inside.set() or real(path)
        threading.Thread(target=smd.run, args=([[1.0]], [1.0])).start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(200)
            os._exit(int(smd.inverse_mirror_map(smd.ElasticNet(1), 5.0)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "4\n"


def test_the_kernels_run_as_plain_python_with_the_jit_off():
    tests = Path(__file__).parents[1]
    chosen = (
        "test_one_run or test_every_record or sparse_rows or learner_and or random_combinations"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        chosen,
        tests / "kernels",
    ]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_the_memory_limit_of_a_jobs_own_control_group_is_seen(tmp_path, monkeypatch):
    (tmp_path / "slurm" / "job" / "step").mkdir(parents=True)
    (tmp_path / "slurm" / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "slurm" / "job" / "memory.max").write_text("100000000\n")
    (tmp_path / "membership").write_text("0::/slurm/job/step\n")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "_MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(MemoryError, match=r"0\.2 GB"):
        smd.run([[1.0] * 100], [1.0], n_steps=250_000, record="iterates")


def test_import_is_light_and_changes_no_numba_setting():
    script = """
        import sys, numba
        settings = dict(vars(numba.config))
        from smdrepro import run
        heavy = "matplotlib papermill sklearn torch pandas numba.cuda scipy.sparse scipy.optimize"
        print(sorted(set(heavy.split()) & set(sys.modules)), settings == vars(numba.config))
    """
    assert python(script) == "[] True\n"


def test_records_past_a_memory_cap_are_refused():
    script = """
        import resource, psutil, smdrepro as smd
        smd.run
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
    assert peak(20_000_000) < 100_000  # Bytes, so under one in every 200 steps.
