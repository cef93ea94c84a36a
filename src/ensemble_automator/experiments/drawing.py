"""The look that all figures share, and their SVG."""

import io
import warnings
from collections.abc import Callable

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#1f5fa8", "#c8611a", "#667085"
WIDTH = 7.6  # inches
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "ensemble-automator",
    "text.parse_math": False,  # a label with two dollar signs is not a formula
    "text.usetex": False,
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e7eaee",
    "legend.frameon": False,
}


def legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)


def reference(draw: Callable[..., object], value: float, name: str) -> None:
    draw(value, color=GREY, linestyle="--", linewidth=1, label=name)


def label(name: object, most: int) -> str:
    """A user's text, cut to fit."""
    text = "".join(filter(str.isprintable, str(name)))
    return text if len(text) <= most else text[: most - 1] + "…"


def svg(draw: Callable[[Figure], object]) -> str:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, text = Figure(figsize=(WIDTH, 3.3), layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
