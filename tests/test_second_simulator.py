import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.second_simulator import simulate
from placvol.convert.sonogram import to_sonogram
from placvol.errors import PlacvolError
from placvol.image import bounding_box
from placvol.read.formats import read_scan
from placvol.read.itk import read_mask
from placvol.tables.read import read_table


def test_masks_agree_with_the_manifest_and_the_images(tmp_path):
    plain, again, shifted = tmp_path / "plain", tmp_path / "again", tmp_path / "shifted"
    simulate(plain, 2, seed=3, jobs=1)
    simulate(again, 1, seed=3, jobs=1)
    simulate(shifted, 1, seed=3, shift=1, jobs=1)
    first, second = (path.read_bytes() for path in sorted(plain.glob("scans/*.vol")))
    assert first == next(again.glob("scans/*.vol")).read_bytes() != second
    with pytest.raises(PlacvolError, match="not an empty folder"):
        simulate(plain, 1, seed=4)

    for folder, brighter in (plain, True), (shifted, False):
        row = read_table(folder / "manifest.csv").iloc[0]
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(sitk.ReadImage(folder / row["mask"]))
        assert shapes.GetPhysicalSize(1) / 1000 == pytest.approx(float(row["volume_ml"]), abs=0.01)

        sonogram, mask = to_sonogram(read_scan(folder / row["image"])), read_mask(folder / row["mask"])
        assert mask.grid.matches(sonogram.image.grid)
        assert sonogram.fov[mask.array > 0].all()
        box = bounding_box(mask.array, margin=10)
        grey, inside = sonogram.image.array[box], mask.array[box] > 0
        around = ndimage.binary_dilation(inside, iterations=8) & ~inside
        assert (np.median(grey[inside]) > np.median(grey[around])) == brighter
        # The outline lies on the image's edges better than one moved 3.6 mm. Echoes spread about 1 mm into fluid.
        edges = ndimage.gaussian_gradient_magnitude(grey.astype(np.float32), 1.5)
        outline = inside & ~ndimage.binary_erosion(inside)
        moved = [np.roll(outline, step, axis) for axis in range(3) for step in (-6, 6)]
        assert edges[outline].mean() > max(edges[other].mean() for other in moved)
