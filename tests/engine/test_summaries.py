import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import problem

import smdrepro as smd
from smdrepro.engine import outcome

X, Y = problem(7, 3)


def test_a_summary_is_the_mean_and_spread_of_the_runs_that_did_not_diverge(monkeypatch):
    monkeypatch.setattr(outcome, "_BYTES_PER_BLOCK", 1)
    steps = np.where(np.arange(70) % 9, 0.1, 50)
    options = dict(
        step=steps, n_steps=30, order="iid", rng=0, record_every=10, reference=[1e9, 0, 0]
    )
    options |= dict(record=["average", "squared_error"])
    with pytest.warns(smd.DivergenceWarning, match="8 of 70"):
        full, brief = (smd.run_batch(X, Y, summarise=x, **options) for x in (False, True))
    assert (brief.n_diverged, brief.history.n_runs.tolist()) == (8, [62] * 4)
    assert_array_equal(brief.w, full.w)
    assert_allclose(full.history.squared_error[:, -1], np.sum((full.w - [1e9, 0, 0]) ** 2, axis=1))
    for name, values in full.history.records.items():
        assert_allclose(brief.history.records[name], values[~full.diverged].mean(axis=0))
        assert_allclose(
            brief.history_std.records[name],
            values[~full.diverged].std(axis=0),
            rtol=1e-6,
            atol=1e-300,
        )
    assert {"t", "n_runs", "squared_error_std", "average_2"} < set(brief.to_frame())


def test_a_summarys_memory_does_not_grow_with_runs_times_records(monkeypatch):
    monkeypatch.setattr(outcome, "_BYTES_PER_BLOCK", 2**18)
    options = dict(step=0.1, n_steps=1000, order="iid", record="online_loss", summarise=True)
    smd.run_batch(X, Y, n_runs=100, **options)
    tracemalloc.start()
    smd.run_batch(X, Y, n_runs=3000, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 1000 * 8 / 10


def test_a_frame_has_a_column_for_each_thing_that_varies():
    options = dict(potential=[smd.QNorm(1.5), smd.QNorm(3)], step=[0.1, 0.2], momentum=0.5)
    batch = smd.run_batch(X, Y, record="loss", record_at=[0, 7], **options)
    assert batch.to_frame().to_dict("list") == {
        "run": [0, 0, 1, 1],
        "q": [1.5, 1.5, 3, 3],
        "step": [0.1, 0.1, 0.2, 0.2],
        "diverged": [False] * 4,
        "t": [0, 7, 0, 7],
        "loss": batch.history.loss.ravel().tolist(),
    }
    assert_array_equal(smd.run_batch(X, Y, **options).to_frame()["w_2"], batch.w[:, 2])
    assert list(smd.run(X, Y, record="loss").to_frame()) == ["t", "loss"]
