import numpy as np
import pytest
from fixture_notebooks import PARAMETERS, start_report

import smdrepro as smd
from smdrepro.report.parameters import InputError, declared_in


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("qs", "[1.1, 2]", [1.1, 2.0]),
        ("qs", (1.1, 2), [1.1, 2.0]),
        ("qs", 3, [3.0]),
        ("verbose", "false", False),
        ("verbose", "No", False),
        ("eta", "1e-3", 0.001),
        ("profile", "Quick", "quick"),
        ("loss", "HuberLoss(delta=1e-1)", smd.HuberLoss(0.1)),
        ("loss", " smd.logcoshloss ", smd.LogCoshLoss()),
        ("mirrors", "QNorm(1.5)", [smd.QNorm(1.5)]),
        ("mirrors", "[Euclidean(), QNorm(q=4)]", [smd.Euclidean(), smd.QNorm(4)]),
        ("mirrors", ["Hypentropy(.1)"], [smd.Hypentropy(0.1)]),
        ("steps", [], []),
        ("steps", "[1]", [1.0]),
        ("eta", " .5 ", 0.5),
        ("eta", 2, 2.0),
        ("n_runs", 1e4, 10_000),
        ("n_runs", "1e4", 10_000),
        ("n_runs", "10_000", 10_000),
        ("n_runs", "010", 10),
        ("n_runs", np.int64(7), 7),
        ("seed", str(2**70 + 1), 2**70 + 1),
        ("label", 2024, "2024"),
        ("label", "\ud83d\udcbb", "💻"),
        ("label", '"; import os\nx = "', '"; import os\nx = "'),
    ],
)
def test_a_value_gets_its_declared_type(tmp_path, name, given, expected):
    _, namespace = start_report("one", tmp_path, **{name: given})
    assert repr(namespace[name]) == repr(expected)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("etaa", 0.1, "Did you mean 'eta'"),
        ("eta", "0,5", "no comma"),
        ("eta", "nan", "finite"),
        ("eta", "1e999", "finite"),
        ("eta", 0, "greater than 0"),
        ("eta", None, "expected a number"),
        ("n_runs", 2.5, "whole number"),
        ("n_runs", True, "expected a number"),
        ("n_runs", "10.000", "thousands"),
        ("n_runs", "1e999999999", "too large"),
        ("qs", "[1, 2]", "greater than 1"),
        ("qs", "[]", "empty"),
        ("qs", "1,5", "brackets"),
        ("qs", "[2 000]", "no comma, space"),
        ("mirrors", "QNorm(1)", "greater than 1"),
        ("mirrors", "Hypentropy", r"write Hypentropy\(beta\)"),
        ("mirrors", "SquareLoss()", r"one of .*Hypentropy\(beta\)"),
        ("mirrors", "QNorm(1 + 1)", "a number for each argument"),
        ("loss", "HuberLoss(len('ab'))", "a number for each argument"),
        ("loss", "print()", r"one of .*HuberLoss\(delta\)"),
        ("verbose", "maybe", "boolean"),
        ("profile", "fast", "'quick'"),
        ("data_dir", "no such place", "no such folder"),
    ],
)
def test_a_bad_value_is_refused_by_name_before_anything_is_written(tmp_path, name, given, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        start_report("one", tmp_path / "out", **{name: given})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("overrides", "n_runs"),
    [
        ({}, 20),
        ({"profile": "quick"}, 2),
        ({"profile": "paper"}, 200),
        ({"profile": "quick", "n_runs": 20}, 20),
    ],
)
def test_a_profile_sets_only_what_is_not_given(tmp_path, overrides, n_runs):
    assert start_report("one", tmp_path, **overrides)[1]["n_runs"] == n_runs


@pytest.mark.parametrize(
    ("cell", "message"),
    [(PARAMETERS + "twice = 2 * eta", "name: type = value"), ("seed: int = 0", "profile, out")],
)
def test_a_malformed_parameters_cell_is_refused(cell, message):
    with pytest.raises(InputError, match=message):
        declared_in(cell)
