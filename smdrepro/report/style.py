"""One look for every figure, legible with any colour vision and in greyscale."""

from io import BytesIO
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette: blue, vermilion, green, orange, purple, sky blue, yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442")
MARKERS = "os^vDPX"
PREDICTION: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.2}
CONTROL: dict[str, Any] = {"color": "0.45", "linestyle": ":"}

# Without a date, the same seed gives the same file.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def use_style() -> None:
    import matplotlib.rcsetup
    import matplotlib.style

    matplotlib.style.use(
        {
            "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "figure.constrained_layout.use": True,
            "figure.figsize": (6.4, 3.8),
            "image.cmap": "cividis",
            "legend.fontsize": "small",
            "legend.frameon": False,
            "lines.linewidth": 1.6,
            "lines.markersize": 4,
            "mathtext.fontset": "cm",
            "pdf.fonttype": 42,
            "savefig.dpi": 130,
            "svg.hashsalt": "smdrepro",
        }
    )


def render_figure(figure: "Figure", file_format: str) -> bytes:  # noqa: UP037
    buffer = BytesIO()
    figure.savefig(buffer, format=file_format, metadata=_UNDATED.get(file_format))
    return buffer.getvalue()
