"""Bad input to a theory helper is refused by name."""

import numpy as np
import pytest

import smdrepro as smd
from smdrepro import theory

X, Y, W, PATH = np.eye(2), np.ones(2), np.ones(2), np.ones((3, 2))
ENTROPY = smd.NegativeEntropy()


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("X", lambda: theory.basis_pursuit([1, 2], Y)),
        ("y", lambda: theory.basis_pursuit(X, [1, np.nan])),
        ("y", lambda: theory.project_onto_solutions(X, [1])),
        ("w0", lambda: theory.project_onto_solutions(X, Y, potential=ENTROPY, w0=[1, 0])),
        ("potential", lambda: theory.project_onto_solutions(X, Y, potential=smd.Euclidean)),
        ("iterates", lambda: theory.conservation_terms(X, Y, PATH[1:], W, step=1)),
        ("iterates", lambda: theory.conservation_terms(X, Y, -PATH, W, step=1, potential=ENTROPY)),
        ("w", lambda: theory.conservation_terms(X, Y, PATH, [W, W], step=1)),
        ("step", lambda: theory.conservation_terms(X, Y, PATH, W, step=[1, 1, 1])),
        ("step", lambda: theory.sgd_conservation_terms(X, Y, PATH, W, step=-1)),
        ("loss", lambda: theory.conservation_terms(X, Y, PATH, W, step=1, loss="square")),
        ("model", lambda: theory.predict(X, W, smd.TanhLink)),
        ("model", lambda: theory.predict(X, W, lambda x, w: x @ w)),
        ("X", lambda: theory.predict(X, [1, 2, 3])),
        ("step", lambda: theory.worst_case(X, 0)),
        ("estimator", lambda: theory.worst_case(X, 1, lambda X, y: y)),
        ("radius", lambda: theory.search_worst_case(X, w0=W, step=1, radius=0)),
        ("targets", lambda: theory.largest_step(X, link=smd.TanhLink())),
        ("within", lambda: theory.largest_step(X, within=(0, 1))),
        ("n_nonzeros", lambda: theory.sparse_problems(1, 2, 3, 4)),
        ("steps", lambda: theory.sgd_mean_square_error(X, Y, W, [[0.1]])),
        ("width", lambda: theory.TanhNetwork(2, 0)),
        ("q", lambda: theory.p_norm_algorithm(X, Y, W, 0.1, q=1)),
    ],
)
def test_error_starts_with_the_name_of_the_argument(name, call):
    with pytest.raises((ValueError, TypeError), match=rf"^{name}\b"):
        call()
