"""The figures of a table."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator

from smdrepro.inputs.checks import Array
from smdrepro.mnist.table import Table

# The ratios for q = 10 reach 10¹⁰, but the colour has to tell the close calls apart.
_RATIO_TICKS = (1, 3, 10, 30, 100)


def _mirror_names(table: Table) -> list[str]:
    return [f"q = {q:g}" for q in table.exponents]


def _blocks(table: Table) -> Array:
    """The divergences by (row's mirror, row's start, network's mirror, network's start)."""
    return table.divergences.reshape(2 * (len(table.exponents), table.n_starts))


def _ratios(values: Array, closest: Array) -> Array:
    with np.errstate(all="ignore"):
        return values / values[np.arange(len(values)), closest, None]


def _draw_cells(ax: Axes, ratios: Array, texts: Any, closest: Array, size: float) -> Any:
    norm = LogNorm(_RATIO_TICKS[0], _RATIO_TICKS[-1])
    image = ax.imshow(ratios, norm=norm, cmap="cividis_r", aspect="auto", interpolation="nearest")
    dark = np.isfinite(ratios) & (ratios > norm.inverse(0.45))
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
        box = Rectangle(corner, 1, 1, fill=False, color="C1", linewidth=2, clip_on=False, zorder=3)
        ax.add_patch(box)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return image


def _add_colour_bar(figure: Figure, image: Any, axes: Any, **options: Any) -> None:
    label, ticks = "divergence ÷ row minimum", _RATIO_TICKS
    bar = figure.colorbar(
        image, ax=axes, label=label, ticks=ticks, format="%g", extend="max", **options
    )
    bar.minorticks_off()


def _number(value: float, digits: int) -> str:
    """Significant digits, with a short exponent where one is needed."""
    if not np.isfinite(value) or value == 0:
        return f"{value:g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -3 <= int(exponent) <= 3:
        return f"{value:.{max(digits - 1 - int(exponent), 0)}f}"
    return f"{mantissa}e{int(exponent)}"


def plot_mirror_table(table: Table) -> Figure:
    """D_q from a start to the networks trained from it: mean and deviation over the starts."""
    same_start = np.einsum("isjs->ijs", _blocks(table))
    means, deviations = same_start.mean(axis=2), same_start.std(2, ddof=int(table.n_starts > 1))
    usable = table.interpolated.reshape(len(means), -1).all(axis=1)
    closest = np.where(usable.any(), np.where(usable, means, np.inf).argmin(axis=1), -1)
    cell = np.vectorize(lambda mean, spread: f"{_number(mean, 3)}\n± {_number(spread, 2)}")
    figure, ax = plt.subplots(figsize=(6.4, 3.6))
    with np.errstate(invalid="ignore"):
        image = _draw_cells(ax, _ratios(means, closest), cell(means, deviations), closest, 9)
    ax.set_xticks(range(len(means)), _mirror_names(table))
    ax.set_yticks(range(len(means)), _mirror_names(table))
    ax.set(xlabel="mirror that trained the network", ylabel="mirror of the divergence")
    _add_colour_bar(figure, image, ax)
    return figure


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
        texts = [[_number(x, 3 if x < 1e4 else 2) for x in row] for row in values / 10.0**power]
        image = _draw_cells(ax, ratios[rows], texts, table.closest[rows], 7.5)
        name = f"Divergence of q = {table.exponents[mirror]:g}"
        unit = f", in units of {_number(10.0**power, 1)}" if power else ""
        ax.set_title(name + unit, loc="left", y=1)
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


def _draw_density(ax: Axes, weights: Array, edges: Array, **style: Any) -> None:
    """The mean of the starts' histograms, with their range shaded."""
    density = np.array([np.histogram(w, edges)[0] / w.size for w in weights]) / np.diff(edges)
    centres = (edges[1:] + edges[:-1]) / 2
    (line,) = ax.plot(centres, density.mean(axis=0), **style)
    low, high = density.min(axis=0), density.max(axis=0)
    ax.fill_between(centres, low, high, color=line.get_color(), alpha=0.25, linewidth=0)


def plot_weights(table: Table) -> Figure:
    """Histograms of the final weights for each mirror: the bulk, and the tails."""
    final, scale = table.by_mirror("w"), float(table.initial.std())
    largest = float(np.abs(final[np.isfinite(final)]).max(initial=5 * scale))
    figure, (bulk, tails) = plt.subplots(1, 2, figsize=(9, 3.4))
    styles: list[dict[str, Any]] = [{"label": name} for name in _mirror_names(table)]
    styles.append({"label": "initial", "color": "black", "linestyle": ":"})
    for weights, style in zip([*final, table.initial], styles, strict=True):
        _draw_density(bulk, weights, np.linspace(-4 * scale, 4 * scale, 82), **style)
        _draw_density(tails, np.abs(weights), np.geomspace(scale, 1.1 * largest, 32), **style)
    bulk.set(title="The bulk", xlabel="weight", ylabel="density")
    tails.set(title="The tails", xlabel="|weight|", ylabel="density", xscale="log", yscale="log")
    tails.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    tails.xaxis.set_major_formatter("{x:g}")
    tails.yaxis.set_major_formatter("{x:g}")
    tails.minorticks_off()
    tails.legend(loc="upper right")
    return figure


def plot_test_accuracy(table: Table) -> Figure:
    """A dot for each start, and the mean and standard deviation over them."""
    percent = 100 * table.by_mirror("test_accuracy")
    if np.isnan(percent).all():
        raise ValueError("the table has no test_accuracy: give it to Table.from_weights")
    places, offsets = np.arange(len(percent)), np.linspace(-0.25, -0.08, table.n_starts)
    figure, ax = plt.subplots(figsize=(5.2, 3.2))
    for mirror, values in enumerate(percent):
        ax.plot(mirror + offsets, values, "o", color=f"C{mirror}")
    spread = percent.std(axis=1, ddof=int(table.n_starts > 1))
    ax.errorbar(places + 0.08, percent.mean(axis=1), spread, fmt="s", color="black", capsize=3)
    ax.set_xticks(places, _mirror_names(table))
    ax.set(xlabel="mirror", ylabel="test accuracy (%)")
    return figure
