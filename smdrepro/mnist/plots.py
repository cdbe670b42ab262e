"""The figures of a table."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogFormatter

from smdrepro.checks import Array
from smdrepro.mnist.table import Table

_RATIO = "divergence ÷ row minimum"


def _mirror_names(table: Table) -> list[str]:
    return [f"q = {q:g}" for q in table.exponents]


def _blocks(table: Table) -> Array:
    """The divergences by (row's mirror, row's start, network's mirror, network's start)."""
    return table.divergences.reshape(2 * (len(table.exponents), table.n_starts))


def _ratios(values: Array, closest: Array) -> Array:
    with np.errstate(all="ignore"):
        return values / values[np.arange(len(values)), closest, None]


def _scale(ratios: Array) -> LogNorm:
    return LogNorm(1, ratios[np.isfinite(ratios)].max(initial=2))


def _draw_cells(ax: Axes, ratios: Array, texts: Any, closest: Array, norm: Any, size: float) -> Any:
    image = ax.imshow(ratios, norm=norm, cmap="cividis_r", aspect="auto", interpolation="nearest")
    dark = np.ma.filled(norm(ratios) > 0.45, False)
    for row, column in np.ndindex(ratios.shape):
        ax.text(
            column,
            row,
            texts[row][column],
            color="white" if dark[row, column] else "black",
            fontsize=size,
            fontweight="bold" if column == closest[row] else "normal",
            horizontalalignment="center",
            verticalalignment="center",
            in_layout=False,
        )
    for row in np.flatnonzero(closest >= 0):
        corner = closest[row] - 0.5, row - 0.5
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, linewidth=2, clip_on=False, zorder=3))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return image


def _add_colour_bar(figure: Figure, image: Any, axes: Any, **options: Any) -> None:
    bar = figure.colorbar(image, ax=axes, label=_RATIO, format="%g", **options)
    bar.ax.yaxis.set_minor_formatter(LogFormatter())


def plot_mirror_table(table: Table) -> Figure:
    """D_q from a start to the networks trained from it: mean and deviation over the starts."""
    same_start = np.einsum("isjs->ijs", _blocks(table))
    means, deviations = same_start.mean(axis=2), same_start.std(2, ddof=int(table.n_starts > 1))
    usable = table.interpolated.reshape(len(means), -1).all(axis=1)
    closest = np.where(usable.any(), np.where(usable, means, np.inf).argmin(axis=1), -1)
    texts = np.char.add(np.char.mod("%.3g", means), np.char.mod("\n± %.2g", deviations))
    figure, ax = plt.subplots(figsize=(6.4, 3.6))
    ratios = _ratios(means, closest)
    image = _draw_cells(ax, ratios, texts, closest, _scale(ratios), 9)
    ax.set_xticks(range(len(means)), _mirror_names(table))
    ax.set_yticks(range(len(means)), _mirror_names(table))
    ax.set(xlabel="mirror that trained the network", ylabel="mirror of the divergence")
    _add_colour_bar(figure, image, ax)
    return figure


def _cell_texts(values: Array) -> Array:
    """Three digits, in the few characters that a cell has room for."""
    with np.errstate(invalid="ignore"):
        texts = np.char.mod(np.where(values < 99.95, "%#.3g", "%.0f"), values)
        return np.where(values < 99_999, texts, np.char.mod("%.0e", values))


def plot_start_tables(table: Table) -> Figure:
    """For each mirror's divergence, every start against every network."""
    n_mirrors, n_starts = len(table.exponents), table.n_starts
    size = max(2 + 0.42 * len(table.networks), 6), 0.7 + n_mirrors * (0.4 + 0.25 * n_starts)
    figure, axes = plt.subplots(n_mirrors, figsize=size, squeeze=False)
    ratios = _ratios(table.divergences, table.closest)
    for mirror, ax in enumerate(axes[:, 0]):
        rows = slice(mirror * n_starts, (mirror + 1) * n_starts)
        values = table.divergences[rows]
        least = values[values > 0].min(initial=np.inf)
        power = int(np.floor(np.log10(least))) if np.isfinite(least) else 0
        texts, norm = _cell_texts(values / 10.0**power), _scale(ratios)
        image = _draw_cells(ax, ratios[rows], texts, table.closest[rows], norm, 7.5)
        name = f"Divergence of q = {table.exponents[mirror]:g}, in units of {10.0**power:g}"
        ax.set_title(name, loc="left", y=1)
        ax.set(xticks=[], ylabel="start")
        ax.set_yticks(range(n_starts), map(str, range(1, n_starts + 1)))
        ax.vlines(n_starts * np.arange(1, n_mirrors) - 0.5, -0.5, n_starts - 0.5, colors="white")
    marks = np.where(table.interpolated, "", "*")
    ax.set_xticks(range(len(marks)), [f"{j % n_starts + 1}{m}" for j, m in enumerate(marks)])
    centres = n_starts * (np.arange(n_mirrors) + 0.5) - 0.5
    ax.set_xticks(centres, _mirror_names(table), minor=True)
    ax.xaxis.remove_overlapping_locs = False
    ax.tick_params("x", which="minor", length=0, pad=17)
    remark = "" if table.interpolated.all() else " (* did not interpolate)"
    ax.set_xlabel(f"trained network: its start and its mirror{remark}")
    _add_colour_bar(figure, image, axes[:, 0], aspect=50, pad=0.015)
    return figure


def _histograms(weights: Array, edges: Array) -> Array:
    """The share of weights per unit length, for each start."""
    span = edges[0], edges[-1]
    counts = [np.histogram(w[np.isfinite(w)], len(edges) - 1, span)[0] / w.size for w in weights]
    return np.array(counts) / np.diff(edges)


def plot_weights(table: Table) -> Figure:
    """The density of the final weights for each mirror, and its range over the starts."""
    final = table.by_mirror("w")
    reach = float(np.abs(final[np.isfinite(final)]).max(initial=np.abs(table.initial).max()))
    edges = np.linspace(-reach, reach, 122)
    centres, before = (edges[1:] + edges[:-1]) / 2, _histograms(table.initial, edges).mean(axis=0)
    figure, axes = plt.subplots(
        1, len(final), figsize=(0.6 + 2.4 * len(final), 3), sharey=True, squeeze=False
    )
    for mirror, (ax, name) in enumerate(zip(axes[0], _mirror_names(table), strict=True)):
        density, colour = _histograms(final[mirror], edges), f"C{mirror}"
        low, high = density.min(axis=0), density.max(axis=0)
        ax.fill_between(centres, low, high, step="mid", color=colour, alpha=0.3, linewidth=0)
        ax.step(centres, density.mean(axis=0), where="mid", color=colour, linewidth=1.2)
        ax.plot(centres, before, color="black", linestyle=":", linewidth=1, label="initial")
        ax.set(title=name, xlabel="weight", yscale="log")
        ax.minorticks_off()
    axes[0, 0].set_ylabel("density")
    axes[0, -1].legend(loc="upper right", handlelength=1.2)
    return figure


def plot_test_accuracy(table: Table) -> Figure:
    """A dot for each start, and the mean and standard deviation over them."""
    percent = 100 * table.by_mirror("test_accuracy")
    places, offsets = np.arange(len(percent)), np.linspace(-0.25, -0.08, table.n_starts)
    figure, ax = plt.subplots(figsize=(5.2, 3.2))
    for mirror, values in enumerate(percent):
        ax.plot(mirror + offsets, values, "o", color=f"C{mirror}")
    spread = percent.std(axis=1, ddof=int(table.n_starts > 1))
    ax.errorbar(places + 0.08, percent.mean(axis=1), spread, fmt="s", color="black", capsize=3)
    ax.set_xticks(places, _mirror_names(table))
    ax.set(xlabel="mirror", ylabel="test accuracy (%)")
    return figure
