"""`placvol annotate`: from strokes, or from a few drawn slices, to a reference mask."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from placvol.annotate.mirror import in_scan_space
from placvol.annotate.slices import fill_between_slices
from placvol.convert.sonogram import Sonogram
from placvol.errors import PlacvolError
from placvol.image import Image
from placvol.measure.opening import open_sonogram
from placvol.read.itk import check_extension, read_mask, write_image
from placvol.read.labels import read_strokes
from placvol.read.opening import errors_naming
from placvol.study.outcome import Outcome, on_file


def annotate(
    scan: str | Path,
    output: str | Path,
    *,
    seeds: str | Path | None = None,
    slices: str | Path | None = None,
    slicerheart: bool = False,
    overwrite: bool = False,
) -> Outcome:
    """Write the mask on the converted scan's grid. It is the user's own, so it carries no status."""
    drawing, output = seeds or slices, Path(output)
    if not drawing or (seeds and slices):
        raise PlacvolError("Give one of --seeds and --slices.")
    if slices and not (find_spec("itk") and find_spec("itk.itkMorphologicalContourInterpolatorPython")):
        raise PlacvolError('--slices needs more packages. In placvol\'s folder, run: pip install ".[annotate]"')
    check_extension(output)
    if output.resolve() == Path(drawing).resolve():
        raise PlacvolError(f"{output} is your drawing. Choose a different name for the mask.")
    if output.exists() and not overwrite:
        raise PlacvolError(f"{output} exists, and may hold your work. Choose a new name, or give --overwrite.")
    return on_file(partial(_annotate, Path(drawing), bool(seeds), slicerheart), Path(scan), output)[0]


def _annotate(drawing: Path, strokes: bool, slicerheart: bool, scan: Path, output: Path) -> Outcome:
    drawn = read_strokes(drawing) if strokes else read_mask(drawing)
    sonogram = open_sonogram(scan)
    with errors_naming(drawing):
        mask, notes = (_from_strokes if strokes else _from_slices)(drawn, sonogram, slicerheart)
    write_image(mask, output)
    return Outcome.of(None, mask.volume_ml(), message=" ".join(sonogram.notes + notes))


def _from_strokes(strokes: Image, sonogram: Sonogram, slicerheart: bool) -> tuple[Image, tuple[str, ...]]:
    from placvol.annotate.walker import cautions, grow_from_strokes  # scikit-image is slow to import

    strokes = in_scan_space(strokes, sonogram, slicerheart, strokes=True)
    return grow_from_strokes(sonogram, strokes), cautions(strokes)


def _from_slices(slices: Image, sonogram: Sonogram, slicerheart: bool) -> tuple[Image, tuple[str, ...]]:
    filled = fill_between_slices(slices)
    mask = in_scan_space(filled.mask, sonogram, slicerheart).resample(sonogram.image.grid)
    return Image(np.multiply(mask.array, sonogram.fov), mask.grid), filled.notes
