"""Input in any reasonable form gives the clean answer, and any other an error that names it."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from problems import COMBINATIONS

import smdrepro as smd

X, Y = np.array([[1.0, 0], [1, 1]]), np.array([1.0, 2])
ENTROPY = smd.NegativeEntropy()


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), offset=1).reshape(array.shape)


def frame(array):
    return pd.DataFrame(array) if array.ndim == 2 else pd.Series(array, index=[7, 3])


FORMS = {
    "list": np.ndarray.tolist,
    "int": lambda a: a.astype(int),
    "uint8": lambda a: a.astype(np.uint8),
    "bool": lambda a: a.astype(bool) if a.max() == 1 else a,
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "object": lambda a: a.astype(object),
    "read-only": read_only,
    "unaligned": unaligned,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "unmasked": np.ma.array,
    "pandas": frame,
    "nullable pandas": lambda a: frame(a).astype("Int64"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_array(form):
    assert smd.run(form(X), form(Y), step=0.5, w0=form(0 * Y)).w.tolist() == [1.25, 0.75]
    assert smd.run_batch(form(X), form(Y), step=0.5).w.tolist() == [[1.25, 0.75]]
    assert smd.bregman(smd.Euclidean(), form(X), form(Y)).tolist() == [2, 0.5]
    assert smd.mirror_step(smd.Euclidean(), form(Y), form(Y), 0.5).tolist() == [0.5, 1]
    learner = smd.Learner(smd.Euclidean(), form(X), 1)
    learner.update(form(X))
    assert not learner.w.any()


def test_inputs_are_not_modified():
    given = dict(X=X.copy(), y=Y.copy(), w0=Y.copy(), step=np.array([0.5]), order=np.array([1, 0]))
    before = copy.deepcopy(given)
    first = smd.run_batch(**given)
    kept = first.dual.copy()
    smd.run_batch(X, Y, resume=first)
    smd.Learner(smd.Euclidean(), given["w0"], 1).update(Y)
    assert_array_equal(first.dual, kept)
    for name, array in given.items():
        assert_array_equal(array, before[name])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
def test_a_memory_map_is_not_copied(dtype, tmp_path):
    data = np.random.default_rng(0).integers(0, 200, (4000, 503)).astype(dtype)
    np.save(tmp_path / "X.npy", data)
    mapped, y = np.load(tmp_path / "X.npy", mmap_mode="r"), np.ones(4000)
    smd.run(mapped, y, step=1e-8, order="iid")  # Compiling takes memory too.
    tracemalloc.start()
    found = smd.run(mapped, y, step=1e-8, order="iid", rng=0).w
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 4
    assert_array_equal(found, smd.run(data.astype(float), y, step=1e-8, order="iid", rng=0).w)


def corrupt_sparse():
    sparse = scipy.sparse.csr_array(X)
    sparse.indices[-1] = 99
    return sparse


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X", [[1, np.nan], [1, 1]]),
        ("X", [[1, 0], [np.inf, 1]]),
        ("X", [[1, 0], [1]]),
        ("X", [1, 2]),
        ("X", np.empty((0, 2))),
        ("X", X + 1j),
        ("X", [["1", "0"], ["1", "1"]]),
        ("X", np.ma.masked_equal(X, 0)),
        ("X", pd.DataFrame({"a": [1, None], "b": [1, 1]}, dtype="Int64")),
        ("X", scipy.sparse.csr_array(X * np.nan)),
        ("X", corrupt_sparse()),
        ("X", None),
        ("y", [1, np.nan]),
        ("y", [1, 2, 3]),
        ("y", [[1], [2]]),
        ("order", [0, 2]),
        ("order", [-1]),
        ("order", [0.5]),
        ("order", [np.nan]),
        ("order", [True, False]),
        ("order", [[0], [1]]),
        ("order", "random"),
        ("step", 0),
        ("step", np.nan),
        ("step", [0.1, 0.2]),
        ("step", "0.1"),
        ("schedule", [1.0]),
        ("schedule", [1, -1]),
        ("schedule", lambda t: 1 / t),
        ("n_steps", -1),
        ("n_steps", 2.5),
        pytest.param("n_steps", 10**400, id="huge n_steps"),
        pytest.param("step", 10**400, id="huge step"),
        ("w0", [0, 0, 0]),
        ("potential", smd.Euclidean),
        ("potential", smd.SquareLoss()),
        ("loss", "square"),
        ("link", np.tanh),
        ("constraint", smd.Box([0, 0, 0], 1)),
        ("rng", -1),
        ("intercept", "yes"),
        ("tol", -1),
        ("record", "weights"),
        ("record_every", 5),
        ("reference", [0, 0]),
        ("comparator", [0, 0]),
        ("resume", Y),
        ("dtype", int),
        ("dtype", "nonsense"),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        smd.run(**{"X": X, "y": Y, name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: smd.QNorm(1), "q must be"),
        (lambda: smd.Hypentropy(0), "beta must be"),
        (lambda: smd.ElasticNet(-1), "l1 must be"),
        (lambda: smd.HuberLoss(np.inf), "delta must be"),
        (lambda: smd.Ball(-1), "radius must be"),
        (lambda: smd.Box(1, 0), "empty"),
        (lambda: smd.PowerDecay(-1), "power must be"),
        (lambda: smd.run(X, Y, potential=ENTROPY, w0=[-1, 1]), "w0 holds -1"),
        (lambda: smd.run(X, Y, constraint=smd.Simplex(), w0=[1, 1]), "w0 lies outside"),
        (lambda: smd.run(X, Y, potential=ENTROPY, constraint=smd.Ball(1)), "no Bregman projection"),
        (lambda: smd.run(X, [0, 1], loss=smd.HingeLoss()), "y must hold only"),
        (lambda: smd.run([[1, 1], [np.nan, 0]], Y, n_steps=1), r"X\[1, 0\] is nan"),
        (lambda: smd.run(X, Y, record="loss", record_at=[3]), "record_at holds 3"),
        (lambda: smd.run_batch(X, [Y] * 3, step=[1, 2]), "y has 3, step has 2"),
        (lambda: smd.run_batch(X, Y, device="gpu"), "device must be"),
        (lambda: smd.bregman(ENTROPY, [-1], [0]), "w holds -1"),
        (lambda: smd.bregman(smd.QNorm(3), [1], [np.nan]), "v must be finite"),
        (lambda: smd.bregman(smd.SquaredQNorm(3), [np.nan, 0], [0, 0]), "w must be finite"),
        (lambda: smd.bregman(ENTROPY, [1, 2], [1]), "matching shapes"),
        (lambda: smd.mirror_step(ENTROPY, [1], [np.inf], 1), "grad must be finite"),
        (lambda: smd.mirror_step(ENTROPY, [1], [1], 1, smd.Box(-2, -1)), "outside the domain"),
        (lambda: smd.project(ENTROPY, [0, 0], smd.Simplex()), "w is at an infinite divergence"),
        (lambda: smd.regret(X), "comparator is needed"),
        (lambda: smd.regret(X * np.nan, constraint=smd.Simplex()), "gradients must be finite"),
    ],
)
def test_an_impossible_request_says_why(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_bad_gradient_leaves_the_learner_as_it_was():
    learner = smd.Learner(ENTROPY, Y, 1)
    with pytest.raises(ValueError, match="grad must be finite"):
        learner.update([1, np.nan])
    with pytest.raises(smd.DivergenceError):
        learner.update([1, -1e4])
    assert (learner.w.tolist(), learner.n_steps) == ([1, 2], 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: smd.run(scipy.sparse.eye_array(2), [1e300, 0], step=1e8, potential=smd.QNorm(1.5)),
        lambda: smd.run([[1.0]], [1e200], step=0.5, record="online_loss"),
    ],
    ids=["a weight that no later row reads", "a record"],
)
def test_an_overflow_is_never_a_success(call):
    with pytest.raises(smd.DivergenceError):
        call()


def test_records_that_cannot_fit_are_refused_with_their_size():
    with pytest.raises(MemoryError, match=r"24,000\.0 GB.*record_every"):
        smd.run(X, Y, n_steps=1e12, record="iterates")


def test_parts_are_values():
    parts = [part for combination in COMBINATIONS for part in combination.values()]
    for part in [*parts, smd.Box([0, 1], 2)]:
        assert pickle.loads(pickle.dumps(part)) == copy.deepcopy(part) == part
    assert len({smd.Euclidean(), ENTROPY, smd.QNorm(3), smd.SquaredQNorm(3), smd.QNorm(3.0)}) == 4
