"""A long run whose coordinates are shared among threads."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import COMBINATIONS, describe, problem

import smdrepro as smd
from smdrepro.engine import on_cpu, threads
from smdrepro.simd.spinning import CAN_SPIN

needs_spinning = pytest.mark.skipif(not CAN_SPIN, reason="one thread does it all")
SIZE = 5211  # Two to sixteen pieces, and a partial pack at the end.
OPTIONS = [
    dict(potential=smd.QNorm(1.7), step="exact", record=["loss", "iterates"], record_every=50),
    dict(potential=smd.NegativeEntropy(), constraint=smd.Simplex(), step=0.5, record="bound"),
    dict(potential=smd.SquaredQNorm(1.5), step=0.1, batch_size=5, momentum=0.5, intercept=True),
    dict(step=0.9, tol=1e-9, order="shuffle", rng=0, record="average"),
]


def fingerprints():
    threads._LONGEST_REST = 0
    X, y = problem(12, SIZE)
    for options in OPTIONS:
        given = dict(comparator=np.full(SIZE, 1 / SIZE)) if "constraint" in options else {}
        result = smd.run(X, y, n_steps=400, **options, **given)
        records = [] if result.history is None else result.history.records.values()
        print(result.n_steps, [hash(tuple(x.ravel().tolist())) for x in (result.w, *records)])


def test_the_thread_count_changes_no_bit():
    """Where there are more threads than cores, they also break up and leave one to finish."""

    def with_threads(count):
        script = f"import {Path(__file__).stem} as module; module.fingerprints()"
        paths = [Path(__file__).parent, Path(naive.__file__).parent, Path(smd.__file__).parents[1]]
        setting = dict(NUMBA_NUM_THREADS=count, PYTHONPATH=os.pathsep.join(map(str, paths)))
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | setting)

    assert with_threads("1") == with_threads("2") == with_threads("3")


@pytest.mark.parametrize("parts", [COMBINATIONS[k] for k in (0, 3, 7, 9, 13, 14)], ids=describe)
def test_against_the_reference(parts):
    X, y = problem(12, SIZE)
    expected = naive.run(X, y, np.arange(240) % 12, 0.05, **parts)[0][-1]
    found = smd.run(X, y, step=0.05, n_steps=240, **parts).w
    assert_allclose(found, expected, rtol=1e-8, atol=1e-12)


def long_run(step=0.5):
    return smd.run(*problem(12, SIZE), step=step, n_steps=3000).w


@needs_spinning
def test_one_thread_finishes_when_another_is_late(monkeypatch):
    expected, meetings = long_run(), []

    def with_a_late_helper(work, n_pieces, n_threads):
        meetings.append(meeting := threads.Meeting.of(n_pieces, 2))
        with ThreadPoolExecutor(1) as pool:
            leader = pool.submit(work, meeting, 0)
            while not meeting.lines[:, :, 0].any():
                assert not leader.done()
            time.sleep(0.3)
            work(meeting, 1)

    monkeypatch.setattr(on_cpu, "work_together", with_a_late_helper)
    assert_array_equal(long_run(), expected)
    assert all(meeting.broke_up for meeting in meetings) and meetings


@needs_spinning
def test_helpers_are_freed_when_the_caller_is_interrupted(monkeypatch):
    expected, partners = long_run(), threads._Partners()

    def interrupted(work, n_pieces, n_threads):
        def helpers_only(meeting, thread):
            if thread == 0:
                raise KeyboardInterrupt
            work(meeting, thread)

        threads.work_together(helpers_only, n_pieces, 2)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads, "_partners", lambda: partners)
        patch.setattr(on_cpu, "work_together", interrupted)
        long_run()
    partners.pool.submit(int).result(timeout=60)
    assert not partners.in_use.locked()
    assert_array_equal(long_run(), expected)


def test_several_callers_at_once():
    steps = [0.1, 0.2, 0.3, 0.4]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(long_run, steps)), [long_run(step) for step in steps])


def test_divergence_is_reported():
    with pytest.raises(smd.DivergenceError):
        long_run(step=50.0)
