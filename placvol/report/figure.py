"""A matplotlib figure as an SVG file and as an element of the page.

with style():
    figure, (axes,) = new_figure()
    axes.plot(x, y)
    element = publish(figure, folder / "figures/name.svg", "What it shows.")
"""

import base64
import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from placvol.files import write_text

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, RED, GREEN, ORANGE, PINK, SKY, GREY = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#7a828a",
)  # fmt: skip

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed place spares a pass over every tick label
    "axes.formatter.useoffset": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",  # text stays text, and can be edited
    "svg.hashsalt": "placvol",  # the same figure gives the same bytes
    "text.parse_math": False,  # a site called $a$ is not mathematics
    "text.usetex": False,
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_scans_of: WeakKeyDictionary[Line2D, list[str]] = WeakKeyDictionary()


@contextmanager
def style() -> Iterator[None]:
    """The report's style. Build figures inside it; it also serves as a decorator."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield


def new_figure(
    panels: int = 1, size: tuple[float, float] = (7.5, 4.0), left: float = 0.8, right: float = 0.2
) -> tuple[Figure, list[Axes]]:
    """Panels side by side. Sizes are in inches; the margins are fixed because layout passes are slow."""
    width, height = size
    figure = Figure(figsize=size)
    margins = {
        "left": left / width,
        "right": 1 - right / width,
        "bottom": 0.6 / height,
        "top": 1 - 0.5 / height,
    }
    return figure, list(figure.subplots(1, panels, squeeze=False, gridspec_kw=margins | {"wspace": 0.3})[0])


def name_points(line: Line2D, scans: Iterable[str]) -> None:
    """Say which scan each point of a plotted line stands for."""
    _scans_of[line] = list(scans)


def publish(figure: Figure, path: Path, caption: str, mark: str = "", link_scans: bool = False) -> Markup:
    """Write the SVG, stamped with `mark` (such as PROVISIONAL), and return the same picture for the page.

    With `link_scans`, the element lists its named points, which `links.js` makes clickable.
    """
    buffer = io.StringIO()
    with style():
        if mark:
            figure.text(0.99, 0.99, mark, ha="right", va="top", color=RED, weight="bold", size=9)
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    svg = _NOT_XML.sub(" ", buffer.getvalue())
    write_text(path, svg)
    places = _named_places(figure) if link_scans else []
    links = Markup(" data-scans='{}'").format(json.dumps(places, separators=(",", ":"))) if places else ""
    return Markup(
        '<figure><img alt="{0}" width="{1}" src="data:image/svg+xml;base64,{2}"{4}>'
        "<figcaption>{0}{5} <code>{3}</code></figcaption></figure>"
    ).format(
        caption, round(figure.get_figwidth() * 100), base64.b64encode(svg.encode()).decode(), path.name, links,
        " Click a point to open its scan." * bool(places),
    )  # fmt: skip


def _named_places(figure: Figure) -> list[tuple[str, int, int]]:
    """Each named point, in thousandths of the figure from its top left corner."""
    places = []
    for line in (line for axes in figure.axes for line in axes.lines if line in _scans_of):
        shares = (line.get_transform() - figure.transFigure).transform(line.get_xydata())
        for scan, (x, y) in zip(_scans_of[line], shares.tolist(), strict=True):
            if np.isfinite(x + y):
                places.append((scan, round(1000 * x), round(1000 * (1 - y))))
    return places
