import numpy as np
import pytest
from pelvic_shapes import BANDS, HIATUSES, Canvas, band, ellipse, floor, random_hiatus, random_muscle

from placvol.pelvic.checks import review_reasons
from placvol.pelvic.measure import measure_floor
from placvol.pelvic.settings import PelvicLimits

CANVAS = Canvas((0.4, 0.3), 12)
X, Y = CANVAS.points()
LABELS, MUSCLE_MM = floor(CANVAS)


def measured(labels):
    return measure_floor(labels.array, labels)


@pytest.mark.parametrize("name", HIATUSES)
def test_a_hiatus_of_known_size(name):
    rng = np.random.default_rng(0)
    for _ in range(8):
        labels, (length, width, area) = random_hiatus(rng, name)
        hiatus = measured(labels).hiatus
        allowed = 0.03 if name == "cusp" else 0.02  # the mask itself loses the tip
        assert (hiatus.length_cm, hiatus.width_cm) == pytest.approx((length, width), rel=allowed)
        assert hiatus.area_cm2 == pytest.approx(area, rel=0.01)


@pytest.mark.parametrize("round_ends", [False, True])
@pytest.mark.parametrize("name", BANDS)
def test_a_muscle_of_known_length(name, round_ends):
    rng = np.random.default_rng(0)
    for _ in range(5):
        labels, length = random_muscle(rng, name, round_ends)
        assert measured(labels).muscle.length_cm == pytest.approx(length, rel=0.03)


def test_length_is_the_axis_nearest_the_vertical_even_when_it_is_the_shorter():
    hiatus = measured(CANVAS.image(ellipse(X, Y, 38, 50)[0])).hiatus
    assert (hiatus.length_cm, hiatus.width_cm, hiatus.tilt_degrees) == pytest.approx((3.8, 5, 12), rel=0.02)


def test_a_ragged_edge_pinholes_and_specks_change_little():
    rng = np.random.default_rng(0)
    rows, columns = np.indices(LABELS.shape) + rng.integers(-1, 2, (2, *LABELS.shape))
    labels = LABELS.take(rows * LABELS.shape[1] + columns, mode="clip")
    labels[(labels == 2) & (rng.random(labels.shape) < 0.01)] = 0
    labels[5:8, 5:8], labels[-8:-5, 5:8] = 1, 2
    found = measured(CANVAS.image(labels))
    assert (found.hiatus.length_cm, found.muscle.length_cm) == pytest.approx((5, MUSCLE_MM / 10), rel=0.03)


def test_echogenicity_is_the_mean_grey_of_the_muscle():
    grey = np.where(LABELS == 2, np.where(X < 0, 100, 200), 7).astype(np.uint8)
    assert measure_floor(grey, CANVAS.image(LABELS)).muscle.echogenicity == pytest.approx(150, abs=0.5)


def test_any_scribble_can_be_measured():
    rng = np.random.default_rng(0)
    for _ in range(150):
        labels = rng.choice(3, rng.integers(1, 25, 2), p=rng.dirichlet([0.5] * 3))
        values = np.array([*measured(Canvas(tuple(rng.uniform(0.05, 2, 2))).image(labels)).values().values()])
        assert (values >= 0).tolist() == [1 in labels] * 3 + [2 in labels] * 2


@pytest.mark.parametrize(
    ("labels", "reasons"),
    [
        (LABELS, []),
        (np.where((LABELS == 2) & (X > 8), 0, LABELS), ["incomplete_muscle"]),  # long enough, but one-sided
        (np.where((LABELS == 2) & (Y < 18), 0, LABELS), ["incomplete_muscle"]),  # on both sides, but short
        (np.where((LABELS == 2) & (abs(X) < 2), 0, LABELS), ["incomplete_muscle"]),
        (LABELS == 1, ["incomplete_muscle"]),
        (2 * (LABELS == 2), ["no_hiatus"]),
        (np.where(LABELS == 1, 1, 2 * ellipse(X, Y, 64, 52)[0]), ["closed_muscle"]),
        (-LABELS.astype(int) % 3, ["incomplete_muscle", "implausible_hiatus"]),  # the labels are swapped
        (np.where((LABELS == 1) & (abs(Y) < 1), 0, LABELS), ["implausible_hiatus"]),
        (np.where((LABELS == 1) & (np.hypot(X, Y) > 8), 0, LABELS), ["implausible_hiatus"]),
        (LABELS[:288], ["cut_by_fov"]),
    ],
)
def test_each_check(labels, reasons):
    mask = CANVAS.image(labels)
    assert review_reasons(mask, measured(mask), PelvicLimits()) == reasons


@pytest.mark.parametrize("degrees", [-45, 20, 45])
def test_a_slanted_end_is_measured_to_its_middle(degrees):
    muscle = band(X, Y, 22, 90, 50, 7, False)[0] & (-24 + (abs(X) - 22) * np.tan(np.radians(degrees)) < Y)
    assert measured(CANVAS.image(2 * muscle)).muscle.length_cm == pytest.approx(2.2 * np.pi + 4.8, rel=0.03)
