"""Write the pickles that `test_old_pickles.py` opens. Run it with version 0.1.0 installed."""

import math
import pickle
from pathlib import Path

import numpy as np

import smdrepro as smd


def examples():
    """The same objects in any version."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((7, 3)), rng.standard_normal(7)
    own = smd.custom_potential(
        lambda w: abs(w) ** 2.7 / 2.7 + 0 * w**2,
        lambda w: math.copysign(abs(w) ** 1.7, w),
        lambda z: math.copysign(abs(z) ** (1 / 1.7), z),
        name="Own",
    )
    loss = smd.custom_loss(lambda f, y: (f - y) ** 4 / 4, lambda f, y: (f - y) ** 3)
    box = smd.Box([-1, -1, 0], 0.2)
    options = dict(potential=smd.QNorm(1.5), step=0.05, schedule=smd.PowerDecay(0.5), order="iid")
    learners = [
        smd.Learner(smd.Hypentropy(0.3), np.zeros(3), 0.5, smd.PowerDecay(0.5), box),
        smd.Learner(smd.Euclidean(), np.ones((3, 1)), 0.5, np.linspace(1, 2, 5)),
    ]
    for learner in learners:
        learner.update(X[0].reshape(learner.w.shape))
    return {
        "data": (X, y, options),
        "parts": [
            *(smd.Euclidean(), smd.QNorm(1.1), smd.SquaredQNorm(1.7), smd.NegativeEntropy()),
            *(smd.Hypentropy(0.3), smd.ElasticNet(2), smd.HuberLoss(0.4), smd.HingeLoss()),
            *(smd.TanhLink(), smd.Simplex(), smd.Ball(2), smd.Box(0, 1), box, smd.PowerDecay(1)),
        ],
        "own": (own, loss),
        "result": smd.run(X, y, n_steps=10, rng=1, intercept=True, record="loss", **options),
        "batch": smd.run_batch(X, y, n_steps=10, rng=1, n_runs=3, record="average", **options),
        "track": smd.regret(X, constraint=smd.Simplex()),
        "convexity": smd.strong_convexity(smd.NegativeEntropy(), smd.Simplex(), 3),
        "learners": learners,
    }


if __name__ == "__main__":
    Path(__file__).with_name("objects-0.1.0.pickle").write_bytes(pickle.dumps(examples()))
