"""The review page and the report's plots, driven in Chromium."""

import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

from placvol.read.discover import Source
from placvol.report.review import write_review_page
from placvol.segment.card import Card
from placvol.study.journal import Record
from placvol.study.review import review
from placvol.study.run import run
from placvol.study.volumes import review_table, scan_table, with_reasons, with_status

ODD = "deep/Zoë <b>#1 100%,'"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        pytest.skip("chromium or chromedriver is not on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), "disable-sync", "window-size=1300,800"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    downloads = tmp_path_factory.mktemp("downloads")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield Browser(driver, downloads)


class Browser:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, path):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())
        self.wait(lambda: path.name != "review.html" or self.text("tally"))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, name):
        return self.find(f"#{name}").text

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(keys).perform()

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())


@pytest.fixture(scope="module")
def finished(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "scans/deep").mkdir(parents=True)
    for number, name in enumerate(["a", "=1", "c", ODD], 1):
        shutil.copy(cohort / f"scans/sim{number:04}.vol", folder / f"scans/{name}.vol")
    pd.DataFrame({"id": ["a", "=1", "c", ODD], "volume_ml": [20, 50, 80, 110]}).to_csv(folder / "vocal.csv")
    run(folder / "scans", folder / "study", reference=folder / "vocal.csv", jobs=1)
    return folder / "study"


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


def test_keys_decide_and_the_saved_table_applies(browser, study, finished):
    browser.open(study / "review.html")
    browser.find("#reviewer").send_keys('Rater "A", first\n')
    assert "0 accepted, 0 rejected" in browser.text("tally")  # typing a name decides nothing
    outlined = browser.find("img[src^=overlays]")
    browser.wait(lambda: outlined.get_property("naturalWidth"))
    browser.press("o")
    assert not outlined.is_displayed() and browser.find("img[src^=planes]").is_displayed()
    browser.press("oauau")
    decided = {}
    for key, status in zip("arar", ["ok", "rejected"] * 2, strict=True):
        decided[browser.text("name")] = status
        browser.press(key)
    assert len(decided) == 4 and ODD in decided

    browser.open(finished / "review.html")
    assert browser.text("tally") == "0 accepted, 0 rejected, 4 undecided"
    browser.open(study / "review.html")
    assert browser.text("tally") == "2 accepted, 2 rejected, 0 undecided"
    browser.press("s")
    browser.wait((browser.downloads / "decisions.csv").exists)
    volumes = review(study, browser.downloads / "decisions.csv").study.volumes.set_index("id")
    assert volumes["status"].to_dict() == decided and set(volumes["reviewer"]) == {'Rater "A", first'}
    browser.open(study / "review.html")
    assert ' by Rater "A"' in browser.text("state") and not browser.find("#save").is_enabled()
    assert not browser.driver.get_log("browser")


def test_a_decision_is_dropped_when_its_outline_changes(browser, study):
    browser.open(study / "review.html")
    browser.press("aa")
    page = study / "review.html"
    shown = browser.driver.execute_script("return scans[0].outline_key")
    page.write_text(page.read_text(encoding="utf-8").replace(shown, shown + "0"), encoding="utf-8")
    browser.open(page)
    assert browser.text("tally").startswith("1 accepted") and "has changed: 1" in browser.text("notice")


def test_a_point_in_the_report_opens_its_scan(browser, study):
    from selenium.webdriver import ActionChains

    browser.open(study / "report.html")
    plot = browser.find("img[data-scans]")
    browser.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", plot)
    # The points are found in the drawing itself. The one furthest right has the largest reference.
    svg = ElementTree.parse(study / "figures/validation.svg").getroot()
    dots = [(float(use.get("x")), float(use.get("y"))) for use in svg.iterfind(".//{*}g[@clip-path]/{*}use")]
    (x, y), (_, _, width, height) = max(dots), map(float, svg.get("viewBox").split())
    offset = (x / width - 0.5) * plot.size["width"], (y / height - 0.5) * plot.size["height"]
    ActionChains(browser.driver).move_to_element_with_offset(plot, *map(round, offset)).click().perform()
    browser.wait(lambda: "review.html" in browser.driver.current_url and browser.text("tally"))
    assert browser.text("name") == ODD
    browser.wait(lambda: browser.find("img[src^=overlays]").get_property("naturalWidth"))


def many_scans(count):
    records = [Record(f"s{n}", "", "", "", volume_ml=50, doubt=n / count, fingerprint=str(n)) for n in range(count)]
    records[5] = replace(records[5], reasons=("high_gain",))
    card = Card(network="none", weights={"a": ""}, preprocessing={"spacing_mm": 1})
    scans = scan_table([Source(each.id, each.id, None) for each in records], records, card)
    scans = scans.join(review_table(records, {}))
    return with_status(with_reasons(scans, scans["simulated"] == 1, pd.Series(), card)).assign(pictured=False)


def test_ten_thousand_scans_come_worst_first_and_only_those_in_view_are_drawn(browser, tmp_path):
    write_review_page(tmp_path / "review.html", many_scans(10_000))
    browser.open(tmp_path / "review.html")
    assert browser.text("name") == "s5"
    browser.press("ar")  # a scan with no picture cannot be accepted
    assert browser.text("name") == "s9999" and browser.text("tally") == "0 accepted, 1 rejected, 9999 undecided"
    browser.driver.execute_script("document.getElementById('list').scrollTop = 1e9")
    browser.wait(lambda: browser.text("rows").endswith("s0"))
    assert len(browser.driver.find_elements("css selector", "body *")) < 200
    browser.find("#search").send_keys("s4321")
    assert browser.text("name") == "s4321"
