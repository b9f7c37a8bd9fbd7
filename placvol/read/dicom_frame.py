"""The pixels and the pixel size of a 2D DICOM image. Nothing else is taken from the file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut

from placvol.errors import ScanError
from placvol.read.dicom import BoundedReader, quiet
from placvol.read.frame import Frame, Scale, from_palette
from placvol.read.labels import MAX_PIXELS
from placvol.read.limits import MAX_VOXEL_BYTES
from placvol.read.tint import untinted

_TWO_D, _CENTIMETRES = 1, 3  # codes of DICOM PS3.3, C.8.5.5
_MAX_PIXELS_PER_BYTE = 500
_EXPORT = "Export the plane as one uncompressed DICOM image, or as BMP."


def read_dicom(path: Path) -> Frame:
    size = path.stat().st_size
    if size > MAX_VOXEL_BYTES:
        raise ScanError("too_large", f"it is over {MAX_VOXEL_BYTES // 10**6} MB. {_EXPORT}")
    with BoundedReader(path, size) as file, quiet():
        try:
            dataset = pydicom.dcmread(file)
        except MemoryError:
            raise
        except Exception:  # pydicom raises many types, and their messages can quote the patient's details
            raise ScanError("corrupt", f"its DICOM header is invalid, cut short or deflated. {_EXPORT}") from None
        try:
            _check(dataset)
            return replace(_pixels(dataset), scales=tuple(_scales(dataset)), aspect=_aspect(dataset))
        except (ScanError, MemoryError):
            raise
        except Exception:
            cause = "its pixels or their size are damaged, or are compressed in a way that placvol cannot read"
            raise ScanError("corrupt", f"{cause}. {_EXPORT}") from None


def _check(dataset: pydicom.Dataset) -> None:
    if "PixelData" not in dataset:
        raise ScanError("not_a_picture", f"it is DICOM, but holds no image. {_EXPORT}")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ScanError("cine", f"it holds several frames. {_EXPORT}")
    if dataset.Rows * dataset.Columns > MAX_PIXELS:
        raise ScanError("too_large", f"it has over {MAX_PIXELS // 10**6} million pixels. Crop or shrink it.")
    # A decoder allocates what the header claims before it looks at the data.
    depths_agree = 1 <= dataset.BitsStored <= dataset.BitsAllocated <= 32 and dataset.SamplesPerPixel in (1, 3)
    if not depths_agree or dataset.Rows * dataset.Columns > _MAX_PIXELS_PER_BYTE * len(dataset.PixelData):
        raise ScanError("corrupt", f"its header describes other pixels than it holds. {_EXPORT}")


def _pixels(dataset: pydicom.Dataset) -> Frame:
    pixels, kind = dataset.pixel_array, dataset.PhotometricInterpretation  # pydicom turns YBR into RGB
    if kind == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2 ** min(dataset.BitsStored, 16), dtype=pixels.dtype), dataset)[:, :3]
        return from_palette(pixels, (palette >> 8 * (int(palette.max()) > 255)).astype(np.uint8))
    levels = np.rint(np.clip(pixels / (2 ** (dataset.BitsStored - dataset.PixelRepresentation) - 1), 0, 1) * 255)
    if levels.ndim == 3:
        return Frame(*untinted(levels.astype(np.uint8)))
    return Frame((255 - levels if kind == "MONOCHROME1" else levels).astype(np.uint8), "grey")


def _scales(dataset: pydicom.Dataset) -> Iterator[Scale]:
    for region in dataset.get("SequenceOfUltrasoundRegions") or ():
        kind = [
            region.get(key) for key in ("RegionSpatialFormat", "PhysicalUnitsXDirection", "PhysicalUnitsYDirection")
        ]
        if kind == [_TWO_D, _CENTIMETRES, _CENTIMETRES] and region.get("PhysicalDeltaX") and region.PhysicalDeltaY:
            corners = (int(region[f"RegionLocation{key}"].value) for key in ("MinX0", "MinY0", "MaxX1", "MaxY1"))
            yield Scale((10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY)), *corners)
    between_rows, between_columns = map(float, dataset.get("PixelSpacing") or (0, 0))
    if between_rows and between_columns:
        yield Scale((between_columns, between_rows))


def _aspect(dataset: pydicom.Dataset) -> float | None:
    height, width = map(float, dataset.get("PixelAspectRatio") or (0, 0))
    return height / width if height and width else None
