"""One self-contained HTML page: banners, a contents list and sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from placvol import __version__
from placvol.files import write_text
from placvol.report import numbers

_templates = Environment(
    loader=PackageLoader("placvol.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    number=numbers.number, interval=numbers.interval, percent=numbers.percent, p_value=numbers.p_value
)


@dataclass(frozen=True)
class Section:
    title: str
    html: Markup
    leads: bool = False  # in an analysis's report, it comes straight after the summary


def render(template_name: str, **context: Any) -> Markup:
    """Fill a template from `templates/`. Every value that is not `Markup` is escaped."""
    return Markup(_templates.get_template(template_name).render(**context))


def write_page(path: Path, title: str, sections: Sequence[Section], banners: Sequence[str] = ()) -> None:
    """`banners` are warnings that stand above everything else."""
    write_text(path, render("page.html", title=title, sections=sections, banners=banners, version=__version__))
