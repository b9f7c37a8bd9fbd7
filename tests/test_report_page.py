from math import nan
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup

from placvol.cohort.estimate import Estimate
from placvol.report import numbers
from placvol.report.figure import BLUE, new_figure, publish, style
from placvol.report.folder import LISTING, clear_analysis
from placvol.report.page import Section, write_page
from placvol.report.volume_charts import points


def test_a_page_escapes_everything_but_markup(tmp_path):
    write_page(tmp_path / "page.html", "<i>", [Section("<u>", Markup("<hr>"))], banners=["<s>"])
    page = (tmp_path / "page.html").read_text()
    assert "<hr>" in page and all(f"<{tag}>" not in page and f"&lt;{tag}&gt;" in page for tag in "ius")


def test_a_figure_takes_any_text_and_stays_small_with_many_points(tmp_path, recwarn):
    with style():
        figure, (axes,) = new_figure()
        points(axes, *np.random.default_rng(0).normal(size=(2, 30000)), BLUE)
        axes.set_xlabel("$\\oops{$ <医院>\x07")
        element = publish(figure, tmp_path / "figure.svg", '"><b>')
    assert "$\\oops{$ <医院>" in "".join(ElementTree.parse(tmp_path / "figure.svg").getroot().itertext())
    assert "<b>" not in element and len(element) < 700_000 and not recwarn


def test_numbers():
    assert numbers.interval(Estimate(-0.001, -1.5, 1234)) == "0.00 (−1.50 to 1,234.00)"
    assert numbers.interval(Estimate(0.23), 0, as_percent=True) == "23%"
    assert [numbers.p_value(p) for p in (0.0004, 0.04, nan)] == ["< 0.001", "0.040", "–"]


def test_clearing_stays_inside_its_folder(tmp_path):
    (folder := tmp_path / "study").mkdir()
    for path in tmp_path / "precious.csv", folder / "mom.csv":
        path.write_text("id")
    (folder / LISTING).write_text("../precious.csv\nmom.csv\n")
    clear_analysis(folder)
    assert (tmp_path / "precious.csv").exists() and not list(folder.iterdir())
