"""Plots as figures for print. No global state of Matplotlib's is touched."""

import io
import math
import textwrap
from collections.abc import Sequence
from itertools import chain
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from airfed.lab.sweeps.curves import Curve, Plot, is_number
from airfed.server.report.charts import number

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8064c8", "#7f5539")
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^vP<X"
PANEL_INCHES = 4.6, 3.3
LINE_INCHES = 0.16
CHARACTERS_AN_INCH = 17
MOST_MARKED = 12
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
    "lines.markerfacecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    # A user's dollar signs stay text, and publishers get the fonts that they ask for.
    "text.parse_math": False,
    "pdf.fonttype": 42,
}


class ShownFigure(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return image(self, "png", dpi=100)


def draw(plots: Sequence[Plot], caption: str = "") -> ShownFigure:
    """Two panels a row, each above its legend. Where one legend serves all, it stands once."""
    columns = min(len(plots), 2)
    rows, width = math.ceil(len(plots) / columns), max(PANEL_INCHES[0] * columns, 5.6)
    names = [[_legend_name(curve) for curve in plot.curves] for plot in plots]
    longest = max(names, key=len)
    shared = rows == 1 and all(one == longest[: len(one)] for one in names)
    characters = max(map(len, chain(*names)), default=0) + 8
    across = max(1, int(CHARACTERS_AN_INCH * width / (1 if shared else columns) / characters))
    legend_inches = 0.02 + LINE_INCHES * math.ceil(len(longest) / across) * any(longest)
    wrap = int(CHARACTERS_AN_INCH * width)
    lines = [line for part in caption.splitlines() for line in textwrap.wrap(part, wrap)]
    heights = [PANEL_INCHES[1], legend_inches] * rows
    with matplotlib.rc_context(STYLE):
        height = sum(heights) + LINE_INCHES * len(lines)
        figure = ShownFigure((width, height), layout="constrained")
        FigureCanvasAgg(figure)
        grid = figure.add_gridspec(2 * rows, columns, height_ratios=heights)
        for at, plot in enumerate(plots):
            row, column = 2 * (at // columns), at % columns
            _draw_panel(axes := figure.add_subplot(grid[row, column]), plot)
            if any(names[at]) and (not shared or at == names.index(longest)):
                below = figure.add_subplot(grid[row + 1, slice(None) if shared else column])
                below.set_axis_off()
                legend = below.legend(axes.lines, names[at], ncols=across, loc="center")
                legend.set_in_layout(False)
        if lines:
            figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7.5)
    return figure


def _legend_name(curve: Curve) -> str:
    return f"{curve.name} ({curve.note})".strip() if curve.note else curve.name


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
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
            axis.set_major_formatter(lambda value, _: number(value))
            axis.set_minor_formatter("")
    axes.grid(alpha=0.25)


def _draw_curve(axes: Axes, curve: Curve, colour: str, dash: str, marker: str) -> None:
    numeric = all(is_number(mean.x) for mean in curve.means)
    x = [mean.x if numeric else str(mean.x) for mean in curve.means]
    y = [mean.mean for mean in curve.means]
    low = [mean.mean if mean.low is None else mean.low for mean in curve.means]
    high = [mean.mean if mean.high is None else mean.high for mean in curve.means]
    marker = marker * (len(x) <= MOST_MARKED or not numeric)
    axes.plot(x, y, color=colour, linestyle=dash if numeric else "", marker=marker)
    if numeric and len(x) > 1:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    else:
        axes.vlines(x, low, high, color=colour)
