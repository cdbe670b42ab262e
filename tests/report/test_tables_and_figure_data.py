import io

import numpy as np
import pandas as pd
import pytest
from fixture_notebooks import start_report
from matplotlib import rc_context
from matplotlib.figure import Figure

from smdrepro.report.figure_data import figure_rows
from smdrepro.report.tables import csv_bytes, latex_bytes


def test_a_csv_has_a_byte_order_mark_only_if_excel_needs_it():
    assert csv_bytes([["q"], [2]]) == b"q\n2\n"
    assert csv_bytes([["λ"], [2]]) == "\ufeffλ\n2\n".encode()


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1"])
def test_text_never_becomes_a_formula_and_numbers_stay_numbers(text):
    assert csv_bytes([[text, -1.5, np.int64(-2)]]).decode() == f"'{text},-1.5,-2\n"


def test_a_table_is_also_kept_as_latex_on_request(tmp_path):
    with rc_context():
        report, _ = start_report("one", tmp_path, table_format="latex")
    report.table("steps", ["name", "λ"], [["50% of n_runs & more", 1 / 3]], "The steps.")
    report.finish()
    assert (tmp_path / "steps.tex").read_text().splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"name & \ensuremath{\lambda} \\",
        r"\midrule",
        r"50\% of n\_runs \& more & 0.3333 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_text_stays_text_in_latex():
    assert rb"{[{\textbackslash}input\{x\}]}" in latex_bytes([[r"[\input{x}]"]])


def data_of(figure):
    return pd.read_csv(io.BytesIO(csv_bytes(figure_rows(figure))))


def test_a_curve_its_band_and_a_rule():
    figure = Figure()
    left, right = figure.subplots(1, 2, sharey=True)
    left.set(ylabel="error")
    right.loglog([1, 10], [1 / 3, 5], color="red", label="SGD")
    right.fill_between([1, 10], [0.25, 4], [0.5, 6], color="red", alpha=0.3)
    right.axhline(2, label="limit")
    right.set_xticks([1, 10], [1, 10])
    right.set(title="Rates", xlabel="steps")
    data = data_of(figure).astype(object).fillna("")
    assert data[["series", "kind", "x", "y", "y_end"]].to_numpy().tolist() == [
        ["SGD", "point", 1, 1 / 3, ""],
        ["SGD", "point", 10, 5, ""],
        ["limit", "rule", "", 2, ""],
        ["SGD", "band", 1, 0.25, 0.5],
        ["SGD", "band", 10, 4, 6],
    ]
    assert data.loc[0, ["panel", "x_name", "y_name"]].tolist() == ["Rates", "steps", "error"]


def test_cells_have_their_centres_and_names_and_a_colour_bar_has_none():
    figure, values = Figure(), np.array([[1.0, 2, 3], [4, np.inf, 6]])
    left, right = figure.subplots(1, 2)
    left.imshow(values)
    left.set_yticks([0, 1], ["first", "second"])
    figure.colorbar(right.pcolormesh([10, 20, 30], [5, 7], values))
    image, mesh = (panel for _, panel in data_of(figure).groupby("panel"))
    assert image.pivot(index="y_name", columns="x", values="value").to_numpy().tolist() == (
        values.tolist()
    )
    assert mesh.set_index(["x", "y"]).value[30, 5] == 3


def test_bars_error_bars_scatter_and_spans():
    figure = Figure()
    ax = figure.subplots()
    ax.hist([0.5, 0.6, 1.5], bins=[0, 1, 2])
    ax.errorbar([3], [4], [0.5], label="mean")
    ax.scatter([7], [8], c=[9])
    ax.axvspan(1, 24, label="first pass")
    data = data_of(figure).astype(object).fillna("")
    rows = data[["series", "kind", "x", "y", "x_end", "y_end", "value"]].to_numpy().tolist()
    assert rows == [
        ["mean", "point", 3, 4, "", "", ""],
        ["mean", "segment", 3, 3.5, 3, 4.5, ""],
        ["", "point", 7, 8, "", "", 9],
        ["", "box", 0, 0, 1, 2, ""],
        ["", "box", 1, 0, 2, 1, ""],
        ["first pass", "box", 1, "", 24, "", ""],
    ]
