import numpy as np
import pytest
from numpy.testing import assert_allclose

from placvol.clinical.curves import bundled_curves, load_curve
from placvol.errors import PlacvolError

TOML = 'x_unit = "days"\nvalid = [70, 100]\n[equation]\n'


@pytest.fixture
def own(tmp_path):
    def load(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load_curve(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("name", "weeks", "expected"),
    [
        ("leon", [8.99, 11, 12, 27, 37, 39.1], [np.nan, 29.0, 44.5, 421.9, 693.5, np.nan]),
        ("de_paula", [11.9, 12, 40], [np.nan, 83, 427.7]),
        ("arleo", [12.5], [75.6]),
        ("wegrzyn", [11, 97 / 7, 14], [51, 91, np.nan]),
    ],
)
def test_check_values(name, weeks, expected):
    assert_allclose(load_curve(name).volume_ml(7 * np.array(weeks)), expected, atol=0.06)


def test_only_a_published_band_is_offered():
    bands = {curve.name: curve.centiles_ml(np.array([77.0])) for curve in bundled_curves()}
    assert list(bands)[0] == "leon"
    assert [name for name, band in bands.items() if band] == ["wegrzyn"]
    assert_allclose([bands["wegrzyn"][5], bands["wegrzyn"][95]], [[31.2], [82.4]])


def test_bundled_curves_rise_within_their_range_and_end_there():
    days = np.sort(np.random.default_rng(6).uniform(0, 320, 1000))
    for curve in bundled_curves():
        volumes, (low, high) = curve.volume_ml(days), curve.valid_range
        inside = (days >= low) & (days <= high)
        assert (np.isfinite(volumes) == inside).all() and (np.diff(volumes[inside]) > 0).all()
        assert curve.by == "ga_days" and "Supplied" not in curve.citation


def test_own_equation(own):
    curve = own("Our chart.toml", TOML + 'coefficients = [1, 0.01]\ngives = "log10_ml"\nsd_log10 = 0.1')
    assert curve.name == "our_chart"
    assert_allclose(curve.volume_ml(np.array([100, 101])), [100, np.nan])
    assert_allclose(curve.centiles_ml(np.array([100]))[90], [10**2.12816], rtol=1e-4)


def test_own_centile_table(own):
    curve = own("t.csv", "Chart\nCRL (mm);2.5th;Median;P90\n80;40;90;120,5\n40;20;40;60\n")
    assert curve.by == "crl_mm" and list(curve.centiles_ml(np.array([50]))) == [2.5, 50, 90]
    assert_allclose(curve.volume_ml(np.array([39, 40, 60, 81])), [np.nan, 40, 60, np.nan])
    by_ga = own("t.csv", "ga,p50\n11+2,50\n14+1,90\n")
    assert (by_ga.by, by_ga.valid_range, by_ga.centiles_ml(np.array([80]))) == ("ga_days", (79, 99), {})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "ga,p10\n11+0,1\n12+0,2", "Found: ga, p10"),
        ("t.csv", "ga,crl_mm,p50\n11+0,45,1\n12+0,55,2", "either GA"),
        ("t.csv", "ga,p50,median\n11+0,1,1\n12+0,2,3", "same centile"),
        ("t.csv", "ga,p10,p50\n11+0,9,5\n12+0,2,6", "cross"),
        ("t.csv", "ga,p50\n11+0,5\n11+0,6\n12+0,7", "once"),
        ("t.csv", "ga,p50\n11+0,5\n12+0,", "row 3, column p50"),
        ("t.toml", TOML + "coefficients = [-80, 1]", "positive throughout"),
        ("t.toml", TOML + "coefficient = [1]", "equation.coefficient"),
        ("t.toml", TOML.replace("equation", "points") + "x = [70, 90]\ncentiles_ml.50 = [1, 2]", "cover"),
        ("t.toml", "x_unit = ", "cannot be read"),
    ],
)
def test_unusable_curves(own, name, text, message):
    with pytest.raises(PlacvolError, match=message):
        own(name, text)


def test_unknown_name_lists_the_bundled_ones():
    with pytest.raises(PlacvolError, match="leon, arleo"):
        load_curve("lion")
