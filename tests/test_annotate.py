import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from slicer_files import write_segmentation

from placvol.annotate.mirror import in_scan_space, mirrored, read_drawn_mask
from placvol.annotate.placing import place_thin
from placvol.annotate.slices import fill_between_slices
from placvol.errors import PlacvolError, ScanError
from placvol.evaluate.overlap import dice
from placvol.image import Grid, Image
from placvol.measure.opening import open_sonogram
from placvol.measure.status import read_stamp
from placvol.read.itk import read_mask, write_image
from placvol.read.scan import Fan
from placvol.simulate.kretz import write_kretz
from placvol.study.annotate import annotate

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")  # from itk's wrappers
needs_itk = pytest.mark.skipif(not find_spec("itk"), reason="the annotate extra is absent")

CENTRE, RADII = np.array([9, 4, 62]), np.array([16, 13, 10])
VOLUME_ML = 4 / 3 * np.pi * RADII.prod() / 1000


def level(x, y, z):
    """1 on the surface of an ellipsoid that lies off the midline."""
    return np.sqrt(sum(((axis - c) / r) ** 2 for axis, c, r in zip((x, y, z), CENTRE, RADII, strict=True)))


def points(grid, y_sign=1):
    z, y, x = np.meshgrid(*grid.coordinates_mm()[::-1], indexing="ij", sparse=True)
    return x, y_sign * y, z


def strokes_on(grid, y_sign=1):
    """A line and a loop, each one voxel thick, on five slices."""
    x, y, z = points(grid, y_sign)
    on_slice = np.isin(y, [y.flat[np.abs(y - CENTRE[1] - offset).argmin()] for offset in (-10, -5, 0, 5, 10)])
    line = (z == z.flat[np.abs(z - CENTRE[2]).argmin()]) & (np.abs(x - CENTRE[0]) < 7)
    loop = np.abs(level(x, y, z) - 1.35) < grid.spacing_mm[0] / 25
    return (on_slice * (line + 2 * loop)).astype(np.uint8)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    fan = Fan(np.linspace(35, 85, 120), np.linspace(-0.6, 0.6, 80), np.linspace(-0.55, 0.55, 60), 15.0)
    inside = level(*fan.position_mm(fan.radius_mm, fan.theta_rad[:, None], fan.phi_rad[:, None, None])) < 1
    path = tmp_path_factory.mktemp("phantom") / "p01.vol"
    write_kretz(np.random.default_rng(0).normal(np.where(inside, 140, 90), 18).astype(np.uint8), fan, path)
    return path


@pytest.fixture(scope="module")
def sonogram(scan):
    return open_sonogram(scan)


@pytest.fixture(scope="module")
def truth(sonogram):
    return Image((level(*points(sonogram.image.grid)) < 1).view(np.uint8), sonogram.image.grid)


@pytest.fixture
def saved(tmp_path):
    def saved(array, grid):
        write_image(Image(array, grid), tmp_path / "drawn.nii.gz")
        return tmp_path / "drawn.nii.gz"

    return saved


def test_strokes_give_the_ellipsoid_from_the_scan_or_its_image(scan, truth, saved, tmp_path, placvol):
    strokes = strokes_on(truth.grid)
    seeds = saved(strokes.astype(np.uint16), truth.grid)  # as ITK-SNAP saves
    placvol("convert", scan, "-o", tmp_path / "grey.nii.gz")
    assert " mL" in placvol("annotate", scan, "--seeds", seeds, "-o", tmp_path / "a.nii.gz")
    outcome = annotate(tmp_path / "grey.nii.gz", tmp_path / "b.nii.gz", seeds=seeds)
    first, second = read_mask(tmp_path / "a.nii.gz"), read_mask(tmp_path / "b.nii.gz")
    assert first.grid.matches(truth.grid) and dice(first.array, truth.array) > 0.9
    assert dice(first.array, second.array) > 0.99
    assert first.array[strokes == 1].all() and not first.array[strokes == 2].any()
    assert outcome.volume_ml == pytest.approx(VOLUME_ML, rel=0.15)
    assert outcome.status == outcome.message == "" and read_stamp(tmp_path / "a.nii.gz") is None


def test_strokes_on_slicerhearts_import_need_the_option(scan, truth, tmp_path, placvol):
    grid = Grid((180, 120, 110), (0.3,) * 3, (-18, -22, 46))  # in its RAS, where y has the other sign
    strokes = strokes_on(grid, y_sign=-1)
    segments = [("wall", 0, 1), ("placenta", 1, 1)]
    seeds = tmp_path / "p01.seg.nrrd"
    write_segmentation(seeds, [strokes == 2, strokes == 1], segments, grid.origin_mm, grid.spacing_mm, ras=True)
    command = "annotate", scan, "--seeds", seeds, "-o", tmp_path / "a.nii.gz"
    assert "give --slicerheart" in placvol(*command, status=1) and not command[-1].exists()
    placvol(*command, "--slicerheart")
    assert dice(read_mask(command[-1]).array, truth.array) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_every_thin_mark_survives_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    turn = tuple(Rotation.random(random_state=seed).as_matrix().ravel())
    drawn = Image(np.zeros((20, 20, 20), np.uint8), Grid((20,) * 3, tuple(rng.uniform(0.1, 0.9, 3)), (1, 2, 3), turn))
    marks = rng.integers(0, 20, (12, 3))
    drawn.array[*marks.T[::-1]] = 2
    target = Image(np.zeros((50,) * 3, np.uint8), Grid((50,) * 3, (1.5,) * 3, (-35,) * 3))
    placed, source, lattice = place_thin(drawn, target.grid), drawn.to_itk(), target.to_itk()
    for mark in marks.tolist():
        assert placed[lattice.TransformPhysicalPointToIndex(source.TransformIndexToPhysicalPoint(mark))[::-1]] == 2


def test_a_mask_is_refused_either_way_round(sonogram, truth, saved):
    for slicerheart, right, remedy in (False, truth, "give --"), (True, mirrored(truth), "leave out --"):
        mask = read_drawn_mask(saved(right.array, right.grid), sonogram, slicerheart)
        assert np.array_equal(mask.resample(truth.grid).array, truth.array)
        with pytest.raises(ScanError, match=f"drawn.nii.gz.*{remedy}slicerheart") as caught:
            read_drawn_mask(saved(right.array, mirrored(right).grid), sonogram, slicerheart)
        assert caught.value.code == "mirrored"


def test_a_draft_settles_what_the_image_leaves_open_and_no_more(sonogram, truth):
    grey = 100 * sonogram.fov.view(np.uint8)
    grey[::6] += truth.array[::6]
    faint = replace(sonogram, image=Image(grey, truth.grid))
    in_scan_space(mirrored(truth), faint, False)
    with pytest.raises(ScanError, match="mirror image"):
        in_scan_space(mirrored(truth), faint, False, draft=truth)
    assert in_scan_space(truth, faint, False, draft=mirrored(truth)) is truth


def test_empty_stray_and_unfilled_masks(sonogram, truth, saved):
    assert not read_drawn_mask(saved(0 * truth.array, truth.grid), sonogram).array.any()
    with pytest.raises(ScanError, match="outside its scan"):
        read_drawn_mask(saved(truth.array, replace(truth.grid, origin_mm=(0, 500, 0))), sonogram)
    with pytest.raises(ScanError, match="placvol annotate"):
        read_drawn_mask(saved((strokes_on(truth.grid) == 1).view(np.uint8), truth.grid), sonogram)


def test_bad_strokes_and_usage(scan, truth, saved, tmp_path, placvol, monkeypatch):
    strokes, output = strokes_on(truth.grid), tmp_path / "a.nii.gz"
    far = strokes % 2
    far[0, 0, 0] = 2
    painted = np.where(level(*points(truth.grid)) < 1, 1, 2).astype(np.uint8)
    painted[..., :20] = 0  # far from the placenta
    assert "unmarked" in placvol("annotate", scan, "--seeds", saved(painted, truth.grid), "-o", output, status=1)
    for array, cause in (0 * strokes, "all 0"), (strokes % 2, "are 1. "), (3 * strokes, "3, 6"), (far, "a loop"):
        assert cause in placvol("annotate", scan, "--seeds", saved(array, truth.grid), "-o", output, status=1)
    seeds = saved(np.choose(strokes, [0, 2, 1]).astype(np.uint8), truth.grid)
    placvol("annotate", scan, "-o", output, status=2)
    placvol("annotate", scan, "--seeds", seeds, "--slices", seeds, "-o", output, status=2)
    assert "your drawing" in placvol("annotate", scan, "--seeds", seeds, "-o", seeds, "--overwrite", status=1)
    output.write_text("mine")
    assert "--overwrite" in placvol("annotate", scan, "--seeds", seeds, "-o", output, status=1)
    assert output.read_text() == "mine"
    assert "swapped" in placvol("annotate", scan, "--seeds", seeds, "-o", output, "--overwrite", "--quiet")
    monkeypatch.setattr("placvol.study.annotate.find_spec", lambda name: None)
    with pytest.raises(PlacvolError, match=r"pip install .*\[annotate\]"):
        annotate(scan, tmp_path / "b.nii.gz", slices=seeds)


def frustum(radii):
    y, x = np.ogrid[-20:21, -20:21]
    return (np.hypot(y, x) < np.array(radii)[:, None, None]).view(np.uint8)


def filled(array):
    grid = Grid(array.shape[::-1], (0.5,) * 3)
    result = fill_between_slices(Image(array, grid))
    return result.mask.resample(grid).array, " ".join(result.notes)


@needs_itk
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("drawn", [[0, 20], [0, 1, 2, 19, 20]])
def test_two_rings_give_a_cone(axis, drawn):
    radii = np.linspace(6, 18, 21)
    cone, rings = frustum(radii), np.zeros((21, 41, 41), np.uint8)
    rings[drawn] = (cone - frustum(radii - 2))[drawn]
    mask, notes = filled(np.moveaxis(rings, 0, axis))
    assert dice(mask, np.moveaxis(cone, 0, axis)) > 0.93 and "still large" in notes


@needs_itk
def test_crossing_apart_single_and_finished_slices():
    block, drawn = np.ones((21, 21, 21), np.uint8), np.zeros((21, 21, 21), np.uint8)
    drawn[::10] = drawn[:, ::10] = 1
    assert filled(drawn)[0].all()
    drawn[:] = 0
    drawn[0, :8, :8] = drawn[20, 12:, 12:] = 1
    assert "do not overlap" in filled(drawn)[1]
    for array in block, block[:1], 0 * block:
        with pytest.raises(ScanError, match="Draw"):
            filled(array)


@needs_itk
def test_slips_of_the_pen_are_named():
    y, x = np.ogrid[-35:36, -35:36]
    radius, drawn = np.hypot(y, x), np.zeros((13, 71, 71), np.uint8)
    drawn[[0, 12]], drawn[6] = radius < 15, np.abs(radius - 30) < 0.8
    assert filled(drawn)[1] == ""
    stray, gap, ring = drawn.copy(), drawn.copy(), drawn.copy()
    stray[3, 35, 35], gap[6, 33:37, :35], ring[6] = 1, 0, np.abs(radius - 22) < 8
    for array, words in (stray, "stray mark"), (gap, "Close its outline"), (ring, "thick ring"):
        assert words in filled(array)[1]


@needs_itk
def test_slices_on_a_finer_grid_in_a_process_of_its_own(scan, truth, saved, tmp_path):
    """It also has to end cleanly, and without torch."""
    grid = Grid((120, 100, 80), (0.3,) * 3, (-9, -11, 50))
    slices = (level(*points(grid)) < 1) & (np.arange(100) % 10 == 0)[:, None]
    call = f"annotate({str(scan)!r}, {str(tmp_path / 'a.nrrd')!r}, slices={str(saved(slices.view(np.uint8), grid))!r})"
    script = f"import sys; from placvol.study.annotate import annotate; {call}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert dice(read_mask(tmp_path / "a.nrrd").array, truth.array) > 0.93
