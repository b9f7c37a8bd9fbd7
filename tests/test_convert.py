import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from kretz_files import BASE_PROBE, REAL_PROBE, SPHERE, Ellipsoid, Probe, base_file, cartesian_records, stream
from scipy import ndimage

from placvol.convert.cartesian import Turn, beam_direction
from placvol.convert.fan import covering_grid, field_of_view
from placvol.convert.interpolation import block_mean, interpolate
from placvol.convert.sonogram import to_sonogram
from placvol.errors import ScanError
from placvol.evaluate.overlap import dice
from placvol.image import Grid, Image
from placvol.read.formats import read_scan
from placvol.read.scan import Fan, Scan
from placvol.report.overlay import draw_overlay

FINE = Probe(200, 0.5, 83.2, -38.34, np.linspace(-0.6, 0.6, 110), np.linspace(-0.7, 0.7, 100))
PROBES = {
    "fine": FINE,
    "spherical": replace(FINE, offset2=0),
    "deep axis": replace(FINE, offset2=-60),
    "descending": replace(FINE, theta=FINE.theta[::-1], phi=FINE.phi[::-1]),
    "off centre": replace(FINE, theta=FINE.theta + np.radians(10), phi=FINE.phi - 0.1),
    "uneven": replace(FINE, theta=0.6 * np.sinh(np.linspace(-1, 1, 110)) / np.sinh(1)),
    "endocavity": Probe(260, 0.5, 20, -2, np.linspace(-1.5, 1.5, 250), np.linspace(-1.04, 1.04, 180)),
}
ELLIPSOIDS = [Ellipsoid((0, 0, 75), (20, 15, 12)), Ellipsoid((22, -18, 106), (14, 19, 12))]


def convert(tmp_path, content, spacing_mm=0.6):
    (tmp_path / "scan.vol").write_bytes(content)
    return to_sonogram(read_scan(tmp_path / "scan.vol"), spacing_mm)


def bright_points(image):
    return np.argwhere(image.array > 110)[:, ::-1] @ image.grid.axes.T + image.grid.origin_mm


def fan_of(probe):
    radius = (probe.offset1 + np.arange(probe.samples)) * probe.step_mm
    return Fan(radius, np.sort(probe.theta), np.sort(probe.phi), -probe.offset2 * probe.step_mm)


@pytest.mark.parametrize("ellipsoid", ELLIPSOIDS, ids=["on axis", "off axis"])
@pytest.mark.parametrize("name", [*PROBES, "published"])
def test_ellipsoids_keep_their_volume_centre_and_diameters(tmp_path, name, ellipsoid):
    image = convert(tmp_path, base_file(PROBES.get(name, REAL_PROBE), [ellipsoid])).image
    points = bright_points(image)
    assert len(points) * image.grid.voxel_ml == pytest.approx(ellipsoid.volume_ml, rel=0.01)
    assert points.mean(axis=0) == pytest.approx(ellipsoid.centre_mm, abs=0.2)
    assert points.std(axis=0) * 5**0.5 == pytest.approx(ellipsoid.radii_mm, rel=0.01)


@pytest.mark.parametrize("spacing_mm", [0.4, 0.6, 1.0])
def test_the_volume_does_not_depend_on_the_spacing(tmp_path, spacing_mm):
    image = convert(tmp_path, base_file(), spacing_mm).image
    assert image.grid.spacing_mm == (spacing_mm,) * 3
    assert len(bright_points(image)) * image.grid.voxel_ml == pytest.approx(SPHERE.volume_ml, rel=0.01)


def test_overlays_the_output_of_kretzconverter(shared_data):
    folder = shared_data / "kretz-converter"
    ours = to_sonogram(read_scan(folder / "ellipsoid.vol")).image
    theirs = Image.from_itk(sitk.ReadImage(folder / "ellipsoid.nii.gz"))
    middle = (int(theirs.array.max()) + int(np.median(theirs.array[theirs.array > 0]))) / 2
    assert ours.grid.origin_mm == pytest.approx(theirs.grid.origin_mm, abs=1e-3)
    assert dice(ours.resample(theirs.grid).array > middle, theirs.array > middle) > 0.96
    assert (ours.array > middle).sum() * 0.216e-3 == pytest.approx(23.524, rel=0.01)


def test_the_published_geometry_has_its_published_box_and_volume():
    fan = fan_of(REAL_PROBE)
    grid = covering_grid(fan, 0.6)
    assert grid.origin_mm == pytest.approx((-92.81174, -95.04387, 30.09898), abs=1e-4)
    assert field_of_view(fan, grid).sum() * grid.voxel_ml == pytest.approx(1891.2, rel=1e-3)


@pytest.mark.parametrize("name", PROBES)
def test_conversion_agrees_with_the_inverse_formulae_at_every_voxel(name):
    fan = fan_of(PROBES[name])
    ramps = np.ogrid[tuple(map(slice, fan.shape))]
    voxels = np.rint(128 + sum(40 * np.sin(ramp / 15) for ramp in ramps)).astype(np.uint8)
    sonogram = to_sonogram(Scan(voxels, fan), 1.5)
    z, y, x = np.meshgrid(*sonogram.image.grid.coordinates_mm()[::-1], indexing="ij")
    depth = np.hypot(y, z - fan.axis_mm) + fan.axis_mm
    values = np.arctan2(y, z - fan.axis_mm), np.arctan2(x, depth), np.hypot(x, depth)
    tables = fan.phi_rad, fan.theta_rad, fan.radius_mm
    index = np.array([np.interp(v, t, range(len(t)), np.nan, np.nan) for v, t in zip(values, tables, strict=True)])
    inside = np.isfinite(index).all(axis=0)
    assert (inside != sonogram.fov).sum() <= 4  # corners that lie exactly on the edge
    both = inside & sonogram.fov
    error = sonogram.image.array[both] - ndimage.map_coordinates(voxels.astype(float), index[:, both], order=1)
    assert abs(error.mean()) < 0.1 and np.percentile(abs(error), 99) < 1.5
    assert np.array_equal(sonogram.image.array > 0, sonogram.fov)


def test_normalisation_is_inside_the_field_of_view(tmp_path):
    sonogram = convert(tmp_path, base_file())
    values = sonogram.normalised().array
    assert (values[sonogram.fov].mean(), values[sonogram.fov].std()) == pytest.approx((0, 1), abs=1e-4)
    assert not values[~sonogram.fov].any()


def test_a_cartesian_export_keeps_its_volume(tmp_path):
    image = convert(tmp_path, stream(cartesian_records())).image
    inside = np.heaviside(image.array - (20 + 200) / 2, 0.5)  # many new voxels lie just halfway between two old ones
    assert inside.sum() * image.grid.voxel_ml == pytest.approx(SPHERE.volume_ml, rel=0.01)


def test_the_estimated_fan_includes_black_fluid_and_black_shadows(tmp_path):
    black = [replace(SPHERE, value=0), Ellipsoid((0, 0, 130), (6, 6, 40), 0)]
    exact = convert(tmp_path, base_file(BASE_PROBE, black, background=80))
    export = np.where(exact.image.array > 1, exact.image.array, 0)
    assert dice(export, exact.fov) < 0.99
    assert dice(to_sonogram(Scan(export, exact.image.grid)).fov, exact.fov) > 0.9995


@pytest.mark.parametrize("name", [*PROBES, "narrow"])
def test_the_beams_are_found_however_the_axes_lie(name):
    fan = fan_of(PROBES.get(name, replace(FINE, theta=FINE.theta / 2, phi=FINE.phi / 3)))
    fov = field_of_view(fan, covering_grid(fan, 1.5))
    depth = np.broadcast_to(np.arange(len(fov))[:, None, None], fov.shape)
    for order, flips in itertools.product(itertools.permutations(range(3)), [(), (0,), (0, 2)]):
        stored = Turn(order, flips)
        found = beam_direction(stored.apply(fov))
        assert found.apply(stored.apply(depth))[:, 0, 0].tolist() == list(range(len(fov)))
        assert np.array_equal(found.undo(found.apply(stored.apply(fov))), stored.apply(fov))


def test_a_grid_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(ScanError, match="over the limit") as refusal:
        to_sonogram(Scan(np.ones((40, 40, 40), np.uint8), Grid((40,) * 3, (9.0,) * 3)), 0.1)
    assert refusal.value.code == "too_large"


def test_a_dim_scan_with_a_bright_spot_is_not_drawn_black(tmp_path):
    spots = [replace(SPHERE, value=50), Ellipsoid((0, 0, 90), (3, 3, 3), 255)]
    sonogram = convert(tmp_path, base_file(BASE_PROBE, spots, background=20))
    picture = np.array(draw_overlay(sonogram, Image(np.zeros_like(sonogram.image.array), sonogram.image.grid)))
    assert np.median(picture[picture > 0]) > 50 and (picture > 240).mean() > 0.02


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_and_block_means_agree_with_plain_ones(seed):
    rng = np.random.default_rng(seed)
    array = rng.integers(0, 256, rng.integers(1, 12, 3), np.uint8)
    lines = [rng.uniform(-1, side, rng.integers(1, 15)) for side in array.shape]
    expected = ndimage.map_coordinates(array.astype(float), np.meshgrid(*lines, indexing="ij"), order=1, mode="nearest")
    assert interpolate(array, lines) == pytest.approx(expected, abs=1e-3)
    padded = np.pad(array, [(0, -side % 3) for side in array.shape])
    blocks = padded.reshape(padded.shape[0] // 3, 3, -1, 3, padded.shape[2] // 3, 3).mean(axis=(1, 3, 5))
    assert block_mean(array, 3) == pytest.approx(blocks, abs=1e-3)
