"""The table: its numbers, its verdict, its figures, and resuming it."""

import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from mnist_samples import assert_same_table, blobs

from smdrepro.mnist import Recipe, Table, Trained, plots, store, train_table
from smdrepro.mnist import table as table_module

RECIPE = Recipe(n_hidden=64, batch_size=16, target_loss=0.1, max_epochs=500)


@pytest.fixture(scope="module")
def table():
    return train_table(blobs(), RECIPE, n_starts=2)


@pytest.fixture
def trained(monkeypatch):
    """The runs that have been trained, as opposed to loaded."""
    runs, training = [], table_module.training
    monkeypatch.setattr(table_module, "training", lambda r, d: runs.append(r) or training(r, d))
    return runs


def test_rows_and_columns_go_by_mirror_and_then_by_start(table):
    assert table.labels[:3] == ["q=1.1 start 1", "q=1.1 start 2", "q=2 start 1"]
    for row, (label, *values) in enumerate(table.rows()):
        q, v = table.exponents[row // 2], table.initial[row % 2].astype(float)
        finals = (network.w.astype(float) for network in table.networks)
        slope = np.sign(v) * abs(v) ** (q - 1)
        expected = [np.sum((abs(w) ** q - abs(v) ** q) / q - slope * (w - v)) for w in finals]
        assert label == table.labels[row]
        np.testing.assert_allclose(values, expected, rtol=1e-8)


def test_training_stops_at_the_first_epoch_that_fits(table):
    assert table.interpolated.all()
    assert table.by_mirror("train_loss").max() < RECIPE.target_loss
    shorter = replace(RECIPE, max_epochs=table.networks[0].epochs - 1)
    (network,) = train_table(blobs(), shorter, exponents=[1.1], n_starts=1).networks
    assert network.train_accuracy < 1 or network.train_loss >= RECIPE.target_loss


def test_the_default_step_is_a_tenth_of_the_curvature_at_an_initial_weight(trained):
    train_table(blobs(), replace(RECIPE, max_epochs=1), exponents=[1.5, 2, 4], n_starts=1)
    steps = [run.step for run in sorted(trained, key=lambda run: run.q)]
    assert steps == pytest.approx([0.05 / 0.05**0.5, 0.1, 0.3 * 0.05**2])


def test_the_control_trains_distinct_networks_by_sgd(table, trained):
    control = train_table(blobs(), RECIPE, n_starts=2, all_by_sgd=True)
    assert {(run.q, run.step) for run in trained} == {(2, 0.1)}
    assert len({network.w.tobytes() for network in control.networks}) == 8
    assert control.labels == table.labels
    assert control.n_in_place() < 8


def test_a_table_is_made_from_any_weights(table):
    initial, final = table.initial.reshape(2, -1), table.by_mirror("w").reshape(4, 2, -1)
    fitted = np.array([[1, 1], [1, 0.9], [1, 1], [1, 1]])
    own = Table.from_weights(table.exponents, list(initial), final.tolist(), train_accuracy=fitted)
    np.testing.assert_allclose(own.divergences, table.divergences, rtol=1e-12)
    assert own.interpolated.tolist() == (fitted == 1).ravel().tolist()
    for plot in (plots.plot_mirror_table, plots.plot_start_tables, plots.plot_weights):
        plot(own).canvas.draw()
    plt.close("all")
    with pytest.raises(ValueError, match="no test_accuracy"):
        plots.plot_test_accuracy(own)
    with pytest.raises(ValueError, match="4 mirrors, starts"):
        Table.from_weights(table.exponents, initial, final.swapaxes(0, 1))
    with pytest.raises(ValueError, match="train_accuracy must hold fractions"):
        Table.from_weights(table.exponents, initial, final, train_accuracy=100 * fitted)


def test_a_network_that_does_not_interpolate_neither_matches_nor_wins():
    networks = [Trained(np.zeros((1, 1)), 1, accuracy, 0, 1) for accuracy in (1, 0.99, 1)]
    divergences = np.array([[2.0, 1, 6], [5, 1, 4], [3, 9, 4]])
    table = Table((2.0,), np.zeros((3, 1, 1)), networks, divergences)
    assert table.closest.tolist() == [0, 2, 0]
    assert table.n_in_place() == 1
    assert table.margins.tolist() == [3, 4, 0.75]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("steps", "n_starts"), [([0.1, 1e30], 2), ([1e30, 1e30], 1)])
def test_a_diverged_network_is_reported_and_drawn(steps, n_starts):
    table = train_table(blobs(), RECIPE, exponents=[2, 1.1], steps=steps, n_starts=n_starts)
    assert np.isnan(table.divergences[:, -1]).all()
    assert table.n_in_place() == table.interpolated.sum() == n_starts * steps.count(0.1)
    for plot in (plots.plot_mirror_table, plots.plot_weights, plots.plot_test_accuracy):
        plot(table).canvas.draw()
    figure = plots.plot_start_tables(table)
    figure.canvas.draw()
    assert "did not interpolate" in figure.axes[1].get_xlabel()
    plt.close("all")


def test_the_boxes_mark_the_measured_minima_even_out_of_place(table):
    divergences = table.divergences.copy()
    divergences[0, 5] = divergences[0].min() / 2
    figure = plots.plot_start_tables(replace(table, divergences=divergences))
    boxed = [box.get_x() + 0.5 for ax in figure.axes[:4] for box in ax.patches]
    plt.close(figure)
    assert boxed == divergences.argmin(axis=1).tolist()
    assert boxed[0] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": [2, 3]}, "4 exponents and 2 steps"),
        ({"exponents": [2, 2], "steps": [1, 1]}, "exponents must all differ"),
        ({"exponents": [1], "steps": [1]}, "exponents must be"),
        ({"exponents": [2], "steps": [0]}, "steps must be"),
        ({"n_starts": 0}, "n_starts"),
        ({"executor": "tcp://127.0.0.1:1"}, "executor must be"),
        ({"store": __file__}, "cannot store networks in"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        train_table(blobs(), RECIPE, **arguments)


def test_only_the_same_data_parameters_seed_and_code_reuse_a_network(
    tmp_path, trained, monkeypatch
):
    def is_trained(digits, recipe, q=2, step=0.1):
        trained.clear()
        train_table(digits, recipe, exponents=[q], steps=[step], n_starts=1, store=tmp_path)
        return bool(trained)

    assert is_trained(blobs(), RECIPE)
    assert not is_trained(blobs(), RECIPE, q=np.float64(2))
    changes = {"seed": 1, "n_hidden": 9, "batch_size": 9, "max_epochs": 9}
    for name, value in (changes | {"initial_scale": 0.1, "target_loss": 0.2}).items():
        assert is_trained(blobs(), replace(RECIPE, **{name: value})), name
    assert is_trained(blobs(), RECIPE, q=2 + 1e-9)
    assert is_trained(blobs(), RECIPE, step=0.11)
    for part in range(4):
        digits = blobs()
        [*digits.train, *digits.test][part].flat[0] ^= 1
        assert is_trained(digits, RECIPE), part
    monkeypatch.setattr(store, "code_digest", lambda: "edited")
    assert is_trained(blobs(), RECIPE)


@pytest.mark.parametrize("name", ["kernels/network.py", "simd/packs.py", "mnist/training.py"])
def test_the_code_digest_sees_an_edit(name, monkeypatch):
    before, read = store.code_digest(), Path.read_text
    monkeypatch.setattr(Path, "read_text", lambda p, **k: read(p, **k) + "#" * p.match(name))
    assert store.code_digest.__wrapped__() != before


def test_damaged_files_are_trained_again(tmp_path, table, trained):
    train_table(blobs(), RECIPE, n_starts=2, store=tmp_path)
    trained.clear()
    damages = (lambda b: b"", lambda b: b[:-99], lambda b: b[:999] + b"flipped" + b[1006:])
    for path, damage in zip(tmp_path.iterdir(), damages, strict=False):
        path.write_bytes(damage(path.read_bytes()))
    assert_same_table(train_table(blobs(), RECIPE, n_starts=2, store=tmp_path), table)
    assert len(trained) == 3


JOB = """
import os, pickle, signal, sys
from smdrepro.mnist import train_table
digits, recipe = pickle.load(sys.stdin.buffer)
"""
KILL_WHILE_SAVING = """
lives = iter(range(3))
os.fsync = lambda file: next(lives, None) is None and os.kill(os.getpid(), signal.SIGKILL)
"""
TRAIN = "train_table(digits, recipe, n_starts=2, store=sys.argv[1])"


def run_job(script, folder, n_threads):
    return subprocess.run(
        [sys.executable, "-c", script, folder],
        input=pickle.dumps((blobs(), RECIPE)),
        env=os.environ | {"NUMBA_NUM_THREADS": str(n_threads)},
    ).returncode


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_job_resumes_to_the_same_table(tmp_path, table, trained, capsys):
    assert run_job(JOB + KILL_WHILE_SAVING + TRAIN, tmp_path, 1) == -signal.SIGKILL
    resumed = train_table(blobs(), RECIPE, n_starts=2, store=tmp_path, progress=True)
    assert_same_table(resumed, table)
    assert len(trained) == 5
    progress = capsys.readouterr().err
    assert "3/8" in progress
    assert "<00:00" in progress


def test_the_thread_count_changes_no_number(tmp_path, table, trained):
    assert run_job(JOB + TRAIN, tmp_path, 5) == 0
    assert_same_table(train_table(blobs(), RECIPE, n_starts=2, store=tmp_path), table)
    assert not trained
