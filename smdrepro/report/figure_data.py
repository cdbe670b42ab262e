"""The numbers that a Matplotlib figure draws, as tidy rows."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import Collection, PathCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import AxLine, Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import FixedFormatter, FuncFormatter


class Mark(NamedTuple):
    """One drawn datum. A rule across the whole panel has only an x or only a y."""

    kind: str
    x: Any = None
    y: Any = None
    x_end: Any = None
    y_end: Any = None
    value: Any = None


def figure_rows(figure: Figure) -> list[list[object]]:
    """A header, and a row for each datum. `element` numbers the things drawn in a panel."""
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    everywhere = _labels_by_colour(panels)
    rows: list[list[object]] = [["panel", "series", "element", *Mark._fields, "x_name", "y_name"]]
    for position, ax in enumerate(panels, 1):
        title = ax.get_title() or ax.get_title("left") or position
        labels = everywhere | _labels_by_colour([ax])
        x_name = _namer(ax.xaxis, ax.get_shared_x_axes().get_siblings(ax), figure.get_supxlabel())
        y_name = _namer(ax.yaxis, ax.get_shared_y_axes().get_siblings(ax), figure.get_supylabel())
        for element, artist in enumerate(_drawn(ax), 1):
            series = _label(artist) or labels.get(_colour(artist), "")
            rows += [
                [title, series, element, *mark, x_name(mark.x), y_name(mark.y)]
                for mark in _marks(artist, ax)
            ]
        rows += [
            [title, "", "", *Mark("text", *text.get_position(), value=text.get_text()), "", ""]
            for text in ax.texts
        ]
    return rows


def _drawn(ax: Axes) -> list[Any]:
    return [*ax.lines, *ax.collections, *ax.images, *ax.patches]


def _label(artist: Any) -> str:
    """A leading underscore keeps a label out of the legend. Matplotlib's own say nothing."""
    groups = [group for group in artist.axes.containers if artist in group.get_children()]
    label = (groups[0] if groups else artist).get_label() or ""
    return "" if re.fullmatch(r"_(child\d+|container\d+|nolegend_)", label) else label.lstrip("_")


def _colour(artist: Any) -> str | None:
    if isinstance(artist, Line2D):
        return to_hex(artist.get_color())
    if isinstance(artist, Collection):
        return next(map(to_hex, [*artist.get_facecolor(), *artist.get_edgecolor()]), None)
    return None


def _labels_by_colour(panels: list[Axes]) -> dict[str | None, str]:
    """An unlabelled band or curve belongs to the legend's entry of its colour, if there is one."""
    found: dict[str | None, set[str]] = {}
    for artist in (artist for ax in panels for artist in _drawn(ax)):
        # Black is for every prediction and outline, so it identifies none.
        if _label(artist) and _colour(artist) not in (None, "#000000"):
            found.setdefault(_colour(artist), set()).add(_label(artist))
    return {colour: labels.pop() if len(labels) == 1 else "" for colour, labels in found.items()}


def _namer(axis: Axis, sharing: list[Axes], figure_label: str) -> Callable[[Any], str]:
    """From a coordinate to its name: the nearest tick's on an axis of names, else the axis's."""
    axes = [axis, *(getattr(ax, f"{axis.axis_name}axis") for ax in sharing)]  # type: ignore[attr-defined]
    label = next(filter(None, (other.get_label_text() for other in axes)), figure_label)
    formatter, ticks = axis.get_major_formatter(), np.asarray(axis.get_majorticklocs())
    names = list(map(str, formatter.format_ticks(list(ticks))))
    named = isinstance(formatter, FixedFormatter | FuncFormatter) and any(
        re.search(r"[^\d.,e+−-]", name) for name in names
    )
    return lambda at: "" if at is None else names[np.abs(ticks - at).argmin()] if named else label


def _marks(artist: Any, ax: Axes) -> Iterator[Mark]:
    # A rule or a span has one coordinate that is a fraction of the panel, and not a datum.
    transform = artist.get_data_transform() if isinstance(artist, Patch) else artist.get_transform()
    has_x, has_y = transform != ax.get_yaxis_transform(), transform != ax.get_xaxis_transform()

    def mark(kind: str, *coordinates: float) -> Mark:
        return Mark(
            kind, *(c if (has_x, has_y)[i % 2] else None for i, c in enumerate(coordinates))
        )

    if isinstance(artist, AxLine):
        ends = (transform - ax.transData).transform(artist.get_xydata())
        yield Mark("segment", *ends.ravel())
    elif isinstance(artist, Line2D):
        points = np.asarray(artist.get_xydata())
        kind, points = ("point", points) if has_x and has_y else ("rule", points[:1])
        yield from (mark(kind, *point) for point in points)
    elif isinstance(artist, Rectangle):
        yield mark("box", *artist.get_bbox().extents)
    elif isinstance(artist, Patch):
        outline = artist.get_patch_transform().transform(artist.get_path().vertices)
        yield from (mark("outline", *point) for point in outline)
    elif isinstance(artist, AxesImage | QuadMesh):
        yield from _cells(artist)
    elif isinstance(artist, PathCollection):
        points, values = np.asarray(artist.get_offsets()), artist.get_array()
        for index, (x, y) in enumerate(points):
            yield Mark("point", x, y, value=None if values is None else values[index])
    else:
        for path in artist.get_paths():
            yield from _path_marks(path.vertices, filled=len(artist.get_facecolor()) > 0)


def _cells(artist: AxesImage | QuadMesh) -> Iterator[Mark]:
    values = np.asarray(artist.get_array(), dtype=float)
    if isinstance(artist, QuadMesh):
        corners = np.asarray(artist.get_coordinates())
    else:
        left, right, bottom, top = artist.get_extent()
        first, last = (top, bottom) if artist.origin == "upper" else (bottom, top)
        xs = np.linspace(left, right, values.shape[1] + 1)
        corners = np.stack(np.meshgrid(xs, np.linspace(first, last, len(values) + 1)), axis=-1)
    centres = (corners[:-1, :-1] + corners[1:, 1:]) / 2
    # A colour image has a row for each channel.
    for index, value in np.ndenumerate(values.reshape(*centres.shape[:2], -1)):
        x, y = centres[index[:2]]
        yield Mark("cell", x, y, value=value)


def _path_marks(vertices: Any, filled: bool) -> Iterator[Mark]:
    xs, counts = np.unique(vertices[:, 0], return_counts=True)
    if len(vertices) == 2:
        yield Mark("segment", *vertices.ravel())
    elif filled and np.all(counts > 1):  # The outline of a band passes each x twice.
        heights = np.split(vertices[vertices[:, 0].argsort(), 1], counts.cumsum()[:-1])
        for x, ys in zip(xs, heights, strict=True):
            yield Mark("band", x, ys.min(), y_end=ys.max())
    else:
        yield from (Mark("outline", *point) for point in vertices)
