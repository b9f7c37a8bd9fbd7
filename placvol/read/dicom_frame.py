"""The pixels and the pixel size of a 2D DICOM image. Nothing else is taken from the file."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pydicom
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut

from placvol.errors import ScanError
from placvol.read.dicom import BoundedReader, quiet
from placvol.read.frame import Frame, Scale, from_palette
from placvol.read.labels import check_pixels
from placvol.read.limits import MAX_VOXEL_BYTES
from placvol.read.tint import untinted

_TWO_D, _CENTIMETRES = 1, 3  # codes of DICOM PS3.3, C.8.5.5
_MAX_PIXELS_PER_BYTE, _MAX_PALETTE_ENTRIES = 500, 2**16
_DISCRETE, _LINEAR = 0, 1  # segments of a palette, PS3.3, C.7.9.2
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
        raise _several_frames()
    check_pixels(dataset.Columns, dataset.Rows)
    # A decoder allocates what the header claims before it looks at the data.
    samples = (1,) if dataset.PhotometricInterpretation == "PALETTE COLOR" else (1, 3)
    depths_agree = 1 <= dataset.BitsStored <= dataset.BitsAllocated <= 32 and dataset.SamplesPerPixel in samples
    if not depths_agree or dataset.Rows * dataset.Columns > _MAX_PIXELS_PER_BYTE * len(dataset.PixelData):
        raise _other_pixels()
    if dataset.file_meta.TransferSyntaxUID.is_encapsulated:
        _check_stream(dataset)


def _check_stream(dataset: pydicom.Dataset) -> None:
    """A JPEG stream states a size of its own, and pydicom decodes it at that size."""
    dataset.pop("ExtendedOffsetTable", None)  # one frame needs none, and it could point the decoder elsewhere
    frames = generate_frames(dataset.PixelData, number_of_frames=1)
    stream = next(frames)
    if next(frames, None):
        raise _several_frames()
    with suppress(PIL.UnidentifiedImageError):  # Pillow will then not decode it either
        if PIL.Image.open(io.BytesIO(stream), formats=("JPEG", "JPEG2000")).size != (dataset.Columns, dataset.Rows):
            raise _other_pixels()


def _check_segments(dataset: pydicom.Dataset, colour: str) -> None:
    """pydicom expands a segmented palette without any limit, and six bytes can stand for 65,535 entries."""
    word = "<>"[not dataset.original_encoding[1]] + f"u{dataset.RedPaletteColorLookupTableDescriptor[2] // 8}"
    words = np.frombuffer(dataset.get(f"Segmented{colour}PaletteColorLookupTableData") or b"", word)
    place = entries = 0
    while place + 1 < len(words):
        kind, length = words[place : place + 2].tolist()
        place, entries = place + 2 + (1 if kind == _LINEAR else length), entries + max(length, 1)
        if kind not in (_DISCRETE, _LINEAR) or entries > _MAX_PALETTE_ENTRIES:
            raise ScanError("corrupt", f"its palette is damaged, or has indirect segments. {_EXPORT}")


def _several_frames() -> ScanError:
    return ScanError("cine", f"it holds several frames. {_EXPORT}")


def _other_pixels() -> ScanError:
    return ScanError("corrupt", f"its header describes other pixels than it holds. {_EXPORT}")


def _pixels(dataset: pydicom.Dataset) -> Frame:
    pixels, kind = dataset.pixel_array, dataset.PhotometricInterpretation  # pydicom turns YBR into RGB
    if pixels.size > dataset.Rows * dataset.Columns * dataset.SamplesPerPixel:  # frames that the header leaves out
        raise _several_frames()
    if kind == "PALETTE COLOR":
        for colour in "Red", "Green", "Blue", "Alpha":
            _check_segments(dataset, colour)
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
