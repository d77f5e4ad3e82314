"""Plots as figures for print. No global state of Matplotlib's is touched."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from airfed.lab.sweeps.curves import Curve, Plot, is_number

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8064c8", "#7f5539")
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^vP<X"
PANEL_INCHES = 4.6, 3.3
MOST_MARKED = 12
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 7.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    # A user's dollar signs stay text, and publishers get the fonts that they ask for.
    "text.parse_math": False,
    "pdf.fonttype": 42,
}


def draw(plots: Sequence[Plot], caption: str = "") -> Figure:
    columns = min(len(plots), 2)
    rows = math.ceil(len(plots) / columns)
    width = max(PANEL_INCHES[0] * columns, 5.6)
    lines = [line for part in caption.splitlines() for line in textwrap.wrap(part, int(16 * width))]
    legend_inches = 0.16 * math.ceil(max(len(plot.curves) for plot in plots) / 2)
    height = (PANEL_INCHES[1] + legend_inches) * rows + 0.13 * len(lines)
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height), layout="constrained")
        FigureCanvasAgg(figure)
        for at, plot in enumerate(plots):
            _draw_panel(figure.add_subplot(rows, columns, at + 1), plot)
        if lines:
            figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7.5)
    return figure


def image(figure: Figure, kind: str, dpi: int = 150) -> bytes:
    """`kind` is png or pdf."""
    buffer = io.BytesIO()
    undated = {"CreationDate": None} if kind == "pdf" else None
    with matplotlib.rc_context({"pdf.fonttype": STYLE["pdf.fonttype"]}):
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated)
    return buffer.getvalue()


def _draw_panel(axes: Axes, plot: Plot) -> None:
    """The last axis of a curve's key gives its colour, and the others its dashes."""
    panel, keyed = plot.panel, [curve.key for curve in plot.curves if curve.key]
    colours = list(dict.fromkeys(key[-1] for key in keyed))
    dashes = list(dict.fromkeys(key[:-1] for key in keyed))
    for at, curve in enumerate(plot.curves):
        if curve.key:
            shade, dash = colours.index(curve.key[-1]), dashes.index(curve.key[:-1])
            dash += shade // len(COLOURS)
            _draw_curve(axes, curve, COLOURS[shade % 8], DASHES[dash % 4], MARKERS[shade % 8])
        else:
            _draw_curve(axes, curve, "#444444", DASHES[::-1][(at - len(keyed)) % 4], "")
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
    for axis, scale in ((axes.xaxis, panel.x_scale), (axes.yaxis, panel.y_scale)):
        if scale == "log":
            axes.set(**{f"{axis.axis_name}scale": scale})
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    axes.grid(alpha=0.25)
    names = [f"{one.name} ({one.note})".strip() if one.note else one.name for one in plot.curves]
    if any(names):
        below: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "frameon": False}
        axes.legend(axes.lines, names, ncols=2 if max(map(len, names)) < 42 else 1, **below)


def _draw_curve(axes: Axes, curve: Curve, colour: str, dash: str, marker: str) -> None:
    numeric = all(is_number(mean.x) for mean in curve.means)
    x = [mean.x if numeric else str(mean.x) for mean in curve.means]
    y = [mean.mean for mean in curve.means]
    low = [mean.mean if mean.low is None else mean.low for mean in curve.means]
    high = [mean.mean if mean.high is None else mean.high for mean in curve.means]
    marker = marker * (len(x) <= MOST_MARKED or not numeric)
    axes.plot(x, y, color=colour, linestyle=dash if numeric else "", marker=marker, ms=4, lw=1.3)
    if numeric and len(x) > 1:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    else:
        axes.vlines(x, low, high, color=colour)
