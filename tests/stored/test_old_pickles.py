"""What version 0.1.0 pickled opens whole, and what is pickled now names only public classes."""

import io
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from make_pickles import examples
from numpy.testing import assert_allclose

import smdrepro as smd
from smdrepro.migrations import load_pickle


@pytest.fixture(params=["0.1.0", "0.1.0 saved again", "now"])
def stored(request):
    if request.param == "now":
        return load_pickle(io.BytesIO(pickle.dumps(examples())))
    old = load_pickle(Path(__file__).with_name("objects-0.1.0.pickle"))
    return old if request.param == "0.1.0" else pickle.loads(pickle.dumps(old))


def test_parts(stored):
    fresh = examples()
    assert stored["parts"] == fresh["parts"]
    assert stored["convexity"] == fresh["convexity"]
    found, expected = (
        smd.run(*fresh["data"][:2], potential=psi, loss=loss, step=0.01).w
        for psi, loss in (stored["own"], fresh["own"])
    )
    assert_allclose(found, expected, rtol=1e-12)


def test_results_keep_their_numbers_and_resume(stored):
    X, y, options = stored["data"]
    assert_allclose(stored["result"].history.loss, examples()["result"].history.loss)
    assert_allclose(stored["track"].bound, examples()["track"].bound)
    assert len(stored["batch"].to_frame()) == 33
    more = smd.run(X, y, n_steps=5, intercept=True, resume=stored["result"], **options)
    assert_allclose(more.w, smd.run(X, y, n_steps=15, rng=1, intercept=True, **options).w)
    more = smd.run_batch(X, y, n_steps=5, resume=stored["batch"], **options)
    assert_allclose(more.w, smd.run_batch(X, y, n_steps=15, rng=1, n_runs=3, **options).w)


def test_learners_go_on(stored):
    for old, fresh in zip(stored["learners"], examples()["learners"], strict=True):
        for learner in (old, fresh, old, fresh):
            learner.update(np.full(learner.w.shape, 0.3))
        assert_allclose(old.w, fresh.w)
        assert (type(old), old.n_steps) == (smd.Learner, 3)


def test_a_pickle_names_only_public_classes():
    stream = smd.GaussianStream([1, 2], [1, 3])
    new = smd.run_batch(stream, n_steps=3, momentum=[0, 0.5], record="loss", summarise=True)
    texts = [x for _, x, _ in pickletools.genops(pickle.dumps([examples(), new, stream]))]
    assert {x for x in texts if isinstance(x, str) and "smdrepro" in x} == {"smdrepro"}
