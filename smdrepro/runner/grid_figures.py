"""For each claim, a figure of its first check against the parameters that a grid varies."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from smdrepro.report.claims import Check
from smdrepro.report.results import ClaimEntry
from smdrepro.report.style import COLOURS, MARKERS, PREDICTION, render_figure, use_style
from smdrepro.runner.execution import EndedRun

_RINGS = {"inconclusive": "o", "fails": "X"}


class _Reading(NamedTuple):
    point: dict[str, Any]  # Only the parameters that the claim's notebook has.
    claim: ClaimEntry


def grid_figures(ended_runs: Sequence[EndedRun]) -> dict[str, bytes]:
    by_claim: dict[str, list[_Reading]] = {}
    for ended in {ended.run.experiment: ended for ended in ended_runs}.values():
        point = {name: at for name, at in ended.run.point.items() if name in ended.run.overrides}
        for claim_id, claim in ended.claims.items():
            by_claim.setdefault(claim_id, []).append(_Reading(point, claim))
    files = {}
    with matplotlib.rc_context():
        use_style()
        for claim_id, readings in by_claim.items():
            if figure := _draw_claim(claim_id, readings):
                for suffix in dict.fromkeys(["png", readings[0].claim.parameters["figure_format"]]):
                    files[f"summary-{claim_id}.{suffix}"] = render_figure(figure, suffix)
    return files


def _draw_claim(claim_id: str, readings: list[_Reading]) -> Figure | None:
    varied = [name for name in readings[0].point if len({str(r.point[name]) for r in readings}) > 1]
    if not varied:
        return None
    figure = Figure(figsize=(1.6 + 4.4 * len(varied), 4.2))
    axes = figure.subplots(1, len(varied), sharey=True, squeeze=False)[0]
    for ax, name in zip(axes, varied, strict=True):
        _draw_panel(ax, name, [other for other in varied if other != name], readings)
    checks = [reading.claim.checks[0] for reading in readings]
    if _spans_decades([*(check.measured for check in checks), *filter(None, map(_limit, checks))]):
        axes[0].set_yscale("log")
    axes[0].set_ylabel(_literal(textwrap.fill(checks[0].what, 40)))
    figure.suptitle(claim_id)
    return figure


def _draw_panel(ax: Axes, name: str, others: list[str], readings: list[_Reading]) -> None:
    """A curve for each combination of the other parameters."""
    values = [reading.point[name] for reading in readings]
    numeric = all(type(value) in (int, float) for value in values)
    curves: dict[str, list[_Reading]] = {}
    for reading in sorted(readings, key=lambda r: r.point[name]) if numeric else readings:
        label = ", ".join(f"{other} = {_literal(reading.point[other])}" for other in others)
        curves.setdefault(label or "measured", []).append(reading)
    for index, (label, curve) in enumerate(curves.items()):
        x = np.array([float(r.point[name]) if numeric else _literal(r.point[name]) for r in curve])
        style: dict[str, Any] = {"linestyle": "-" if numeric and name != "seed" else ""}
        if len(curves) <= len(COLOURS):
            style |= {"color": COLOURS[index], "marker": MARKERS[index], "label": label}
        else:
            style |= {"color": COLOURS[0], "marker": "o", "alpha": 0.5, "label": "measured"}
        _draw_curve(ax, x, [reading.claim for reading in curve], style)
    if not numeric:
        ax.margins(x=0.25)
    elif _spans_decades(values):
        ax.set_xscale("log")
    elif len(set(values)) <= 10:
        ax.set_xticks(sorted(map(float, set(values))))
    ax.set_xlabel(name)
    entries = {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    ax.legend(entries.values(), entries, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)


def _draw_curve(ax: Axes, x: Any, claims: list[ClaimEntry], style: dict[str, Any]) -> None:
    checks = [claim.checks[0] for claim in claims]
    measured = np.array([check.measured for check in checks])
    ax.plot(x, measured, **style)
    ends = np.transpose([check.interval or (np.nan, np.nan) for check in checks])
    ax.vlines(x, *ends, color=style["color"], linewidth=1)
    label = "tolerance" if not checks[0].predicted and checks[0].tolerance else "predicted"
    ax.plot(x, list(map(_limit, checks)), label=label, **PREDICTION)
    for verdict, marker in _RINGS.items():
        marked = np.array([claim.verdict == verdict for claim in claims])
        if marked.any():
            ring: dict[str, Any] = {"markersize": 12, "fillstyle": "none", "color": "black"}
            ax.plot(x[marked], measured[marked], marker, label=verdict, **ring)


def _limit(check: Check) -> float:
    """Against a prediction of zero, the tolerance is the number to compare with."""
    return check.predicted or check.tolerance


def _spans_decades(values: Sequence[float]) -> bool:
    finite = [value for value in values if abs(value) < np.inf]
    return bool(finite) and max(finite) >= 30 * min(finite) > 0


def _literal(value: object) -> str:
    """Matplotlib would read text between dollar signs as mathematics."""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text.replace("$", r"\$")
