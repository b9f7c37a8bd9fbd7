"""What reviewing adds to each scan of a run, and how the review page scales.

python benchmarks/review.py SCAN

The page needs chromium and chromedriver on PATH, and selenium.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from selenium import webdriver

from placvol.api import load_model, load_preset, make_draft
from placvol.measure.opening import open_sonogram
from placvol.read.discover import Source
from placvol.report.overlay import write_pictures
from placvol.study.conclude import conclude
from placvol.study.journal import Record
from placvol.study.outlines import image_key, outline_key, write_grey
from placvol.study.plan import Plan

REJECT_100 = """
const start = performance.now();
for (let n = 0; n < 100; n++) {
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "r", bubbles: true}));
  document.body.offsetHeight;
}
return (performance.now() - start) / 100;
"""
UNTIL_READY = """
const poll = () => document.getElementById("tally").textContent ? arguments[0](performance.now()) : setTimeout(poll);
poll();
"""


def cpu_ms(action):
    times = []
    for _ in range(5):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def per_scan(scan, folder, model, preset):
    sonogram = open_sonogram(scan)
    mask = make_draft(sonogram, model, preset.method).mask
    measuring = cpu_ms(lambda: make_draft(open_sonogram(scan), model, preset.method))
    print(f"Reading and outlining {sonogram.fov.size / 1e6:.0f} million voxels: {measuring:.0f} ms of CPU")
    steps = {
        "Both pictures": lambda: write_pictures(sonogram, mask, folder / "a.jpg", folder / "b.jpg"),
        "Naming the image and outline": lambda: outline_key(image_key(sonogram), mask),
        "A grey image to draw on": lambda: write_grey(sonogram, folder / "a.nii"),
        "The same, converting again": lambda: write_grey(open_sonogram(scan), folder / "a.nii"),
    }
    for name, step in steps.items():
        cost = cpu_ms(step)
        print(f"{name}: {cost:.0f} ms, {cost / measuring:.0%} of that")


def page(count, folder, model, preset, browser):
    """Made-up records, with no pictures."""
    first = Record("", "", "", "", volume_ml=50, volume_low_ml=40, volume_high_ml=60)
    records = [replace(first, id=f"scan{n}", doubt=n / count, fingerprint=str(n)) for n in range(count)]
    plan = Plan(tuple(Source(each.id, each.id, folder / each.id) for each in records), model.card, preset)
    start = time.process_time()
    conclude(folder, plan, records, None)
    writing = time.process_time() - start
    browser.get((folder / "review.html").as_uri())
    ready, key = browser.execute_async_script(UNTIL_READY), browser.execute_script(REJECT_100)
    print(
        f"{count} scans: tables and pages in {writing:.1f} s of CPU, page ready in {ready:.0f} ms, {key:.1f} ms a key"
    )


options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in "headless", "disable-gpu", "disable-background-networking", "disable-component-update":
    options.add_argument(f"--{flag}")
if hasattr(os, "geteuid") and os.geteuid() == 0:
    options.add_argument("--no-sandbox")
with tempfile.TemporaryDirectory() as scratch:
    tools = load_model(threads=1), load_preset()
    per_scan(Path(sys.argv[1]), Path(scratch), *tools)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        for count in 200, 10_000:
            page(count, Path(scratch) / str(count), *tools, browser)
