"""Every notebook can fail: a fault in the code that it measures turns a claim, and the status."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fixture_notebooks import results_in

import smdrepro
from smdrepro.report.locations import notebook_folder

# Less to compile and to run. Without a fault, no claim fails with these either.
SMALLER = {
    "conservation_laws": "potentials=Euclidean losses=SquareLoss",
    "implicit_regularization": "potentials=[Euclidean,QNorm(1.5)] n_networks=1 max_steps=2e5",
    "minimax_optimality": "potentials=Euclidean n_step_sizes=2",
    "sparse_recovery": "compared_epsilons=0.1 n_signals=15 recovery_steps=2e4 phase_side=2",
    "stochastic_convergence": "potentials=Euclidean n_streams=400",
    "mirror_descent_regret": "box_potentials=Euclidean expert_counts=[8,16] n_rounds=50",
    "mnist_table": "mirror_exponents=[1.5,3] n_initial_points=2 max_epochs=2000",
    "sgd_generalization": "n_runs=32 n_tail_runs=500 n_races=8",
    "beyond_the_poster": "n_problems=4 margin_steps=1e4 batch_sizes=4 longest_game=3000",
}

# The file, its right text and a wrong one, and the claim that must fail in each notebook.
FAULTS = {
    "mirror step": (
        ("kernels/mirror_step.py", "z - step * gradient", "z - 1.01 * step * gradient"),
        {"conservation_laws": "sgd-conservation", "minimax_optimality": "sgd-minimax"},
    ),
    "divergence": (
        ("parts/potentials/euclidean.py", "0.5 * (w - v)", "0.505 * (w - v)"),
        {"conservation_laws": "smd-conservation"},
    ),
    "projection": (
        ("parts/constraints/simplex.py", "return 1 / total", "return 1.01 / total"),
        {"conservation_laws": "special-cases"},
    ),
    "mirror map": (
        (
            "parts/potentials/q_norm.py",
            "Power.of(1 / (self.q - 1))",
            "Power.of(1.01 / (self.q - 1))",
        ),
        {
            "implicit_regularization": "smd-implicit-regularization",
            "sparse_recovery": "sparse-recovery",
        },
    ),
    "regret": (
        ("kernels/regret.py", "share * excess", "1.01 * share * excess"),
        {"mirror_descent_regret": "regret-bound", "sgd_generalization": "sgd-population-rate"},
    ),
    "regret bound": (
        ("kernels/regret.py", "self.weight = 0.5 /", "self.weight = 0.505 /"),
        {"mirror_descent_regret": "regret-bound"},
    ),
    "dual averaging": (
        ("kernels/step_rules.py", 'carried["origin"], step,', 'carried["origin"], 1.01 * step,'),
        {"beyond_the_poster": "dual-averaging-regret"},
    ),
    "stream's noise": (
        ("parts/gaussian_stream.py", "stream.noise * self", "1.2 * stream.noise * self"),
        {"stochastic_convergence": "mean-square-convergence"},
    ),
    "network's mirror": (
        ("mnist/training.py", "QNorm(run.q)", "QNorm(2)"),
        {"mnist_table": "mnist-closest-point"},
    ),
}


def test_every_notebook_with_claims_has_a_fault():
    with_claims = {
        path.stem
        for path in notebook_folder().glob("*.ipynb")
        if b"report.claim(" in path.read_bytes()
    }
    assert {name for _, claims in FAULTS.values() for name in claims} == with_claims


@pytest.mark.parametrize(("fault", "claims"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_fails_a_claim(fault, claims, tmp_path, monkeypatch):
    package, (file, right, wrong) = tmp_path / "smdrepro", fault
    no_cache = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(smdrepro.__file__).parent, package, ignore=no_cache)
    text = (package / file).read_text(encoding="utf-8")
    assert text.count(right) == 1
    (package / file).write_text(text.replace(right, wrong), encoding="utf-8")

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name, claim in claims.items():
        options = [word for pair in SMALLER[name].split() for word in ("-p", *pair.split("="))]
        notebook = notebook_folder() / f"{name}.ipynb"
        command = [
            sys.executable,
            "-m",
            "smdrepro",
            "run",
            notebook,
            "--profile=quick",
            "--out=out",
        ]
        done = subprocess.run(command + options, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, "broke: 0" in done.stdout) == (1, True), done.stdout + done.stderr
        assert results_in(tmp_path / "out")["claims"][claim]["verdict"] == "fails"
