"""The shipped notebooks: how they are stored, and one run of them all at the quick profile."""

import json
import re
import subprocess
import sys
from typing import get_args

import nbformat
import pandas as pd
import papermill
import pytest
from fixture_notebooks import results_in, smdrepro

from smdrepro.report.kinds import Profile
from smdrepro.report.locations import notebook_folder
from smdrepro.report.parameters import InputError
from smdrepro.runner.catalogue import read_notebook

CLAIMS = {
    "beyond_the_poster": {"max-margin", "batch-and-momentum-bias", "dual-averaging-regret"},
    "conservation_laws": {"sgd-conservation", "smd-conservation", "special-cases"},
    "implicit_regularization": {"sgd-implicit-regularization", "smd-implicit-regularization"},
    "minimax_optimality": {"sgd-minimax", "smd-minimax"},
    "mirror_descent_regret": {
        "three-point-identity",
        "first-order-optimality",
        "strong-convexity",
        "holder-young",
        "one-step-bound",
        "regret-bound",
    },
    "mnist_table": {"mnist-closest-point"},
    "sgd_generalization": {
        "sgd-population-rate",
        "sgd-empirical-rate",
        "high-probability-bound",
        "sgd-versus-gd",
        "sampling-and-reuse",
    },
    "sparse_recovery": {"sparse-recovery"},
    "stochastic_convergence": {"mean-square-convergence"},
    "using_the_kernels": set(),
}
PATHS = sorted(notebook_folder().glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


@each_notebook
def test_is_stored_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert notebook.cells[0].cell_type == "markdown"
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)


@each_notebook
def test_has_one_typed_parameters_cell_that_papermill_can_read(path):
    notebook = read_notebook(path)
    assert papermill.inspect_notebook(path).keys() == notebook.parameters.keys()
    for profile in get_args(Profile):
        assert notebook.checked_values({"profile": profile})["profile"] == profile


def test_a_parameter_has_one_type_in_every_notebook():
    types = {}
    for path in PATHS:
        for name, parameter in read_notebook(path).parameters.items():
            assert types.setdefault(name, parameter.annotation) == parameter.annotation, name


@pytest.mark.parametrize(
    ("notebook", "name", "value"),
    [
        ("sparse_recovery", "n_nonzeros", "60"),
        ("sparse_recovery", "n_measurements", "100"),
        ("stochastic_convergence", "potentials", "QNorm(3)"),
        ("beyond_the_poster", "batch_sizes", "[11]"),
        ("implicit_regularization", "losses", "LogisticLoss()"),
        ("minimax_optimality", "losses", "AbsoluteLoss()"),
        ("mirror_descent_regret", "box_potentials", "NegativeEntropy()"),
        ("mirror_descent_regret", "box_potentials", "SquaredQNorm(1.5)"),
        ("sgd_generalization", "cube_potential", "QNorm(3)"),
        ("mnist_table", "mirror_steps", "[0.1, 0.1]"),
    ],
)
def test_values_that_do_not_go_together_are_refused_by_name(notebook, name, value):
    with pytest.raises(InputError, match=f"{notebook}: {name} (must|needs)"):
        read_notebook(notebook_folder() / f"{notebook}.ipynb").checked_values({name: value})


def test_a_run_that_is_merely_short_is_inconclusive_and_names_the_remedy(tmp_path):
    short = ["-p", "stream_length", 300, "-p", "n_tail_runs", 500]
    names = ["stochastic_convergence", "sgd_generalization"]
    assert smdrepro("run", *names, "--profile=quick", *short, "--out", tmp_path).exit_code == 0
    claims = results_in(tmp_path)["claims"]
    assert "`stream_length`" in claims["mean-square-convergence"]["reason"]
    assert "`n_tail_runs`" in claims["high-probability-bound"]["reason"]


# One test, so that parallel test workers do not each run the notebooks.
def test_every_claim_is_reproduced_at_the_quick_profile(tmp_path):
    command = [sys.executable, "-m", "smdrepro", "run", "--profile", "quick", "--out", tmp_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr

    text = (tmp_path / "results.json").read_text(encoding="utf-8")
    results = json.loads(text)
    assert results["notebooks"].keys() == {path.stem for path in PATHS} >= CLAIMS.keys()
    for notebook, claim_ids in CLAIMS.items():
        found = {id_ for id_, claim in results["claims"].items() if claim["notebook"] == notebook}
        assert found >= claim_ids
    for claim_id, claim in results["claims"].items():
        assert claim["verdict"] in ("holds", "corrected"), claim_id
        assert {control["outcome"] for control in claim["control"]} == {"refuted"}, claim_id
        assert claim["in_words"], claim_id
    corrected = {id_ for id_, claim in results["claims"].items() if claim["verdict"] == "corrected"}
    assert corrected == {
        "sparse-recovery",
        "high-probability-bound",
        "sampling-and-reuse",
        "regret-bound",
    }

    gallery = (tmp_path / "README.md").read_text(encoding="utf-8")
    figures = re.findall(r"!\[.*?\]\((.*?)\)", gallery)
    assert all((tmp_path / figure).stat().st_size for figure in figures)
    for figure in figures:
        data = pd.read_csv(tmp_path / "data" / figure.replace(".png", ".csv"))
        assert data.y.notna().sum() > 3, figure
    assert {figure.partition("-")[0] for figure in figures} >= {n for n in CLAIMS if CLAIMS[n]}
    for place in (tmp_path, notebook_folder().parent, sys.prefix):
        assert f"{place}/" not in text + gallery
