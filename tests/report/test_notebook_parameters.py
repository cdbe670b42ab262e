import numpy as np
import pytest
from fixture_notebooks import PARAMETERS, start_report

from smdrepro.report.parameters import InputError, declared_in
from smdrepro.report.settings import gather_settings


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("qs", "[1.1, 2]", [1.1, 2.0]),
        ("qs", (1.1, 2), [1.1, 2.0]),
        ("qs", np.array([1.1, 2]), [1.1, 2.0]),
        ("qs", 3, [3.0]),
        ("verbose", "false", False),
        ("verbose", "No", False),
        ("eta", "1e-3", 0.001),
        ("eta", "1E−3", 0.001),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "eta: 1e-3\r\nlabel: né\r\ngrid:\r\n  seed: [1, 2]\r\n",
        '{\n\t"eta": 1e-3,\n\t"label": "né",\n\t"grid": {"seed": [1, 2]}\n}',
    ],
)
def test_parameter_files_as_people_save_them(tmp_path, text, encoding):
    path = tmp_path / "paramètres.yaml"
    path.write_bytes(text.encode(encoding))
    settings = gather_settings([path], {})
    assert settings.fixed == {"eta": "1e-3", "label": "né"}
    assert settings.grid == {"seed": ["1", "2"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"eta = 1", "name: value"),
        (b"", "name: value"),
        (b"eta: 1\neta: 2", "duplicate"),
        ("label: né\n".encode("cp1252"), "UTF-8"),
        (b"grid: [1, 2]", "indented"),
        (b"grid:\n  seed: []", "no values for seed"),
        (b"seed: 1\ngrid:\n  seed: [2]", "both"),
    ],
)
def test_a_bad_parameter_file_is_named(tmp_path, content, message):
    path = tmp_path / "bad.yaml"
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"(?s)bad.yaml.*{message}"):
        gather_settings([path], {})


def test_the_command_line_wins_over_a_file_and_its_grid(tmp_path):
    path = tmp_path / "grid.yaml"
    path.write_text("eta: 1\ngrid:\n  seed: [1, 2]")
    settings = gather_settings([path], {"eta": "2", "seed": "3"})
    assert (settings.fixed, settings.grid) == ({"eta": "2", "seed": "3"}, {})
