import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from placvol.errors import PlacvolError
from placvol.measure.opening import open_sonogram
from placvol.read.itk import read_mask
from placvol.simulate.anatomy import grow_uterus
from placvol.simulate.cohort import simulate
from placvol.simulate.disguise import PLAIN, Disguise
from placvol.simulate.population import draw_pregnancy
from placvol.simulate.scan import simulate_scan

TINY = (40, 50, 90)


def test_the_population_is_like_looneys_cohort():
    rng = np.random.default_rng(0)
    women = pd.DataFrame([vars(draw_pregnancy(rng)) for _ in range(60_000)])
    sga = women["birthweight_centile"] < 10
    log_volume = np.log10(women["placenta_ml"])
    residual = log_volume - np.polyval(np.polyfit(women["ga_days"], log_volume, 1), women["ga_days"])
    auc = stats.mannwhitneyu(residual[~sga], residual[sga]).statistic / sga.sum() / (~sga).sum()
    assert women["placenta_ml"].median() == pytest.approx(59, abs=1)
    assert women["placenta_ml"].between(17, 147).all() and women["ga_days"].between(77, 97).all()
    assert (sga.mean(), auc) == (pytest.approx(0.066, abs=0.005), pytest.approx(0.65, abs=0.015))


@pytest.mark.parametrize("volume_ml", [0, 17, 60, 147])
def test_the_mask_has_the_volume_asked_for(volume_ml):
    examination = simulate_scan(np.random.default_rng(volume_ml), 88, volume_ml, TINY)
    assert examination.mask.volume_ml() == pytest.approx(volume_ml, rel=0.03)
    assert (examination.position == "none") == (volume_ml == 0)


def test_the_mask_lies_on_the_placenta_in_the_written_file(cohort):
    for row in pd.read_csv(cohort / "manifest.csv").head(4).itertuples():
        image, mask = open_sonogram(cohort / row.image).image, read_mask(cohort / row.mask)
        assert image.grid.matches(mask.grid) and mask.volume_ml() == pytest.approx(row.volume_ml, abs=0.01)
        inside = mask.array[::2, ::2, ::2] > 0
        grey, rim = image.array[::2, ::2, ::2], ndimage.binary_dilation(inside, iterations=2) & ~inside
        assert grey[inside].mean() > 1.1 * grey[rim].mean()


def test_a_disguise_lowers_the_contrast_and_leaves_the_placenta_where_it_is():
    plain, hidden = (
        grow_uterus(np.random.default_rng(3), 87, 60, 2, disguise) for disguise in (PLAIN, Disguise(contrast=0.4))
    )
    assert np.array_equal(plain.placenta.array, hidden.placenta.array)
    core = plain.placenta.array > 2  # echoes are in dB over the wall
    assert np.median(hidden.tissue.echo_db[core]) < np.median(plain.tissue.echo_db[core]) - 1


def test_a_scan_depends_only_on_the_seed_and_its_number(tmp_path):
    for name, count, seed in ("a", 1, 5), ("b", 2, 5), ("c", 1, 6):
        simulate(tmp_path / name, count, seed=seed, probe=TINY)
    a, b, c = ((tmp_path / name / "scans/sim0001.vol").read_bytes() for name in "abc")
    assert a == b != c
    with pytest.raises(PlacvolError, match="overwrites nothing"):
        simulate(tmp_path / "a", 1)
