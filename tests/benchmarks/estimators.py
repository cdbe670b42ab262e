"""The estimators at their default settings. Run `python tests/benchmarks/estimators.py`.

`speed` races scikit-learn's SGD on large data. `fits` and `streams` count the results on seeded
data sets, with seeds that neither the tests nor the design of the automatic step have used.
"""

import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import click
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

sys.path.insert(0, str(Path(__file__).parents[1] / "sklearn_estimators"))

from ordinary_data import FORMULAS, ordinary_data
from ordinary_streams import KINDS, ordinary_stream

from smdrepro.sklearn import SMDClassifier, SMDRegressor

FIRST_DATA_SET, FIRST_STREAM = 300_000, 200_000


def large_cases(rng):
    """A name, X, and whether scikit-learn needs it standardised."""
    yield "1,000,000 × 100", rng.standard_normal((10**6, 100)), False
    yield "2,000,000 × 10", rng.standard_normal((2 * 10**6, 10)), False
    yield "100,000 × 1,000", rng.standard_normal((10**5, 1000)), False
    units = 10 ** rng.uniform(-3, 3, 50)
    yield "1,000,000 × 50 in mixed units", (rng.standard_normal((10**6, 50)) + 3) * units, True
    columns, starts = rng.integers(5000, size=3 * 10**7), np.arange(0, 3 * 10**7 + 1, 30)
    parts = rng.standard_normal(len(columns)), columns.astype(np.int32), starts.astype(np.int32)
    X = sparse.csr_array(parts)
    X.sum_duplicates()
    yield "1,000,000 × 5,000, 30 a row", X, False


def activations(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def speed(clock):
    print(f"{'':44}{'ours':>18}{'scikit-learn':>26}{'ratio':>7}{'its first pass':>22}")
    rng = np.random.default_rng(0)
    for name, X, is_raw in large_cases(rng):
        plain = StandardScaler().fit_transform(X) if is_raw else X
        signal = plain @ rng.standard_normal(X.shape[1])
        y = signal / signal.std() + 0.5 * rng.standard_normal(len(signal))
        races = [
            ("square", y, SMDRegressor(), SGDRegressor(), LinearRegression()),
            (
                "logistic",
                np.sign(y),
                SMDClassifier(),
                SGDClassifier("log_loss"),
                LogisticRegression(alpha=1e-9),
            ),
        ]
        for loss, y, ours, theirs, exact in races:
            value = FORMULAS[loss][0]
            least = value(activations(exact.fit(plain, y), plain), y).mean()
            constant = value(np.zeros(len(y)), y).mean()  # The targets are symmetric about zero.
            rivals = [theirs, clone(theirs).set_params(max_iter=1, tol=None)]
            clone(ours).fit(X[:20_000], y[:20_000])  # Compile.
            results = []
            for model in (ours, *rivals):
                model.set_params(random_state=0)
                model = (
                    make_pipeline(StandardScaler(), model) if is_raw and model in rivals else model
                )
                start = clock()
                model.fit(X, y)
                seconds, excess = clock() - start, value(activations(model, X), y).mean() - least
                results.append((seconds, f"{seconds:7.2f} s {excess / constant:7.2%}"))
            (mine, first), (peer, second), (_, third) = results
            print(
                f"{name:34}{loss:10}{first:>18}{second:>26}{peer / mine:6.1f}×{third:>22}",
                flush=True,
            )


def fits(count):
    tally, worst = Counter(), 0.0
    for seed in range(FIRST_DATA_SET, FIRST_DATA_SET + count):
        data = ordinary_data(seed)
        with warnings.catch_warnings(record=True, action="always") as heard:
            predictions = data.fitted_predictions()
        shortfall = data.shortfall(predictions)
        verdict = "within 1%" if shortfall <= 0.01 else "short"
        tally[verdict + (", with a warning" if heard else "")] += 1
        worst = max(worst, shortfall)
        if heard or verdict == "short":
            print(f"seed {seed}: {shortfall:.2%}", data.loss, data.potential, data.traits)
    print(dict(tally), f"worst {worst:.2%}")


def streams(count):
    ratios = {kind: [] for kind in KINDS}
    for seed in range(FIRST_STREAM, FIRST_STREAM + count):
        stream = ordinary_stream(seed)
        ratios[stream.kind].append(np.divide(*stream.race()))
    print("Our loss over scikit-learn's: median, worst, and how many are above 1.05")
    for kind, found in ratios.items():
        columns = [
            f"{name} {np.median(r):5.2f} {r.max():8.2f} {(~(r <= 1.05)).sum():3} of {len(r)}"
            for name, r in zip(("online", "final"), np.transpose(found), strict=True)
        ]
        print(f"{kind:22}", *columns, sep="    ")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["speed", "fits", "streams"]))
@click.option("--count", default=500, help="The number of data sets or streams.")
@click.option("--cpu-time", is_flag=True, help="Count CPU time, on a machine that is busy.")
def main(parts, count, cpu_time):
    for part in parts or ("speed", "fits", "streams"):
        if part == "speed":
            speed(time.process_time if cpu_time else time.perf_counter)
        else:
            (fits if part == "fits" else streams)(count)


if __name__ == "__main__":
    main()
