"""Reading and writing NIfTI, NRRD and MetaImage files, with their geometry as ITK understands it."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from placvol.errors import PlacvolError, ScanError
from placvol.files import replacing
from placvol.image import Grid, Image
from placvol.read.headers import NOTE_KEY, Header, read_header
from placvol.read.limits import check_bytes, check_extent, check_spacing, no_spacing, not_3d
from placvol.read.opening import IMAGE_KINDS, Kind, corrupt, errors_naming, identify
from placvol.read.scan import Scan
from placvol.read.slicer import merge_segments
from placvol.read.voxels import check_data_file, read_voxels

IMAGE_EXTENSIONS = (".nii.gz", ".nii", ".nrrd", ".mha")
IMAGE_IO = {Kind.NIFTI: "NiftiImageIO", Kind.NRRD: "NrrdImageIO", Kind.METAIMAGE: "MetaImageIO"}
HEADER_NAMES = {Kind.NIFTI: "a.nii", Kind.NRRD: "a.nrrd", Kind.METAIMAGE: "a.mha"}
NOTE_PREFIX, MAX_NOTE_LENGTH = "placvol ", 79
MAX_LABELS = 16  # more values than this make a grey image
SPACING_CONFLICT = "header gives two different voxel sizes (pixdim and sform)"

_stderr_lock = threading.Lock()


def read_image_scan(path: Path, kind: Kind) -> Scan:
    header = read_header(path, kind)
    if header.segmentation:
        raise ScanError("not_a_scan", "it is a segmentation from 3D Slicer. Give the grey scan.")
    grid, dtype = _read_geometry(kind, header)
    if 1 in grid.size:
        raise not_3d()
    check_extent(np.multiply(grid.size, grid.spacing_mm).tolist())
    scan = Scan(read_voxels(header, grid.shape, dtype), grid, kind.value)
    if header.spacing_conflict:
        scan = scan.remarking(f"The {SPACING_CONFLICT}; pixdim is used.", "spacing_conflict")
    if grid.spacing_mm == (1, 1, 1):
        scan = scan.remarking("The file states 1 mm voxels, as do programs that have lost the true size.")
    if scan.voxels.dtype.kind == "f" and (missing := ~np.isfinite(scan.voxels)).any():
        scan.voxels[missing] = 0
        scan = scan.remarking(f"{missing.sum()} voxels are NaN or infinite, and read as 0.", "missing_voxels")
    return scan


def read_mask(path: Path) -> Image:
    """A 3D mask as uint8, 1 inside and 0 outside. Raises `ScanError` for anything else."""
    with errors_naming(path):
        stored = read_stored_mask(path)
        return Image(_binary(stored.array), stored.grid)


def read_stored_mask(path: Path, allow_2d: bool = False, strokes: bool = False) -> Image:
    """The values of a mask file, unchecked. The caller's errors name the file."""
    kind = identify(path)
    if kind not in IMAGE_KINDS:
        raise _not_a_mask("it is not a NIfTI, NRRD or MetaImage file", "Save the mask as .nii.gz")
    header = read_header(path, kind)
    grid, dtype = _read_geometry(kind, header, allow_2d)
    if header.spacing_conflict:
        raise ScanError("spacing_conflict", f"its {SPACING_CONFLICT}. Save it with the true one in both.")
    if header.segmentation is None:
        return Image(read_voxels(header, grid.shape, dtype), grid)
    check_bytes((header.segmentation.layers, *grid.size), dtype.itemsize)
    layers = read_voxels(header, (*grid.shape, header.segmentation.layers), dtype)
    return Image(merge_segments(layers, header.segmentation, strokes), grid)


def read_note(path: Path) -> str:
    """The note that `write_image` stored. Other programs' text could identify a patient, and gives ""."""
    with errors_naming(path.name):
        kind = identify(path)
        note = read_header(path, kind).note if kind in IMAGE_KINDS else ""
    return note if note.startswith(NOTE_PREFIX) and _fits_header(note) else ""


def check_extension(path: Path) -> None:
    if not path.name.endswith(IMAGE_EXTENSIONS):
        raise PlacvolError(f"{path}: unknown image format. End the name with {', '.join(IMAGE_EXTENSIONS)}.")


def write_image(image: Image, path: Path, note: str = "") -> None:
    """Write atomically, in the format of the extension. `note` is up to 79 ASCII characters."""
    check_extension(path)
    if not _fits_header(note):
        raise ValueError(f"A note is at most {MAX_NOTE_LENGTH} printable ASCII characters: {note!r}")
    itk_image = image.to_itk()
    if note:
        itk_image.SetMetaData(NOTE_KEY, note)
    with replacing(path) as target, _plainly_named(target) as temporary:
        try:
            with _silenced_stderr():
                sitk.WriteImage(itk_image, temporary, useCompression=True, compressionLevel=1)
            written = _is_whole(temporary, image.array.nbytes)
        except (RuntimeError, ScanError):
            written = False
        if not written:
            raise PlacvolError(f"{path}: could not be written. Check the folder's permissions and the disk.")


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """A stand-in for a path that ITK may not take: it aborts on invalid Unicode, and on Windows may garble the rest."""
    if str(path).isascii():
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / path.name
        shutil.copyfile(Path(folder) / path.name, path)


def _is_whole(path: Path, voxel_bytes: int) -> bool:
    """Whether the end of a new file reached the disk: ITK does not notice a failure as it closes one."""
    if path.suffix == ".nii":
        return path.stat().st_size == 352 + voxel_bytes
    if path.suffix == ".mha":
        with path.open("rb") as file:
            stated = file.read(1024).partition(b"CompressedDataSize = ")[2].partition(b"\n")[0]
        return stated.strip() == b"%d" % (path.stat().st_size - read_header(path, Kind.METAIMAGE).data_offset)
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4, 0))  # gzip ends with the length of its content
        return int.from_bytes(file.read(), "little") == voxel_bytes + (352 if path.suffix == ".gz" else 0)


def _fits_header(note: str) -> bool:
    return len(note) <= MAX_NOTE_LENGTH and note.isascii() and note.isprintable()


def _read_geometry(kind: Kind, header: Header, allow_2d: bool = False) -> tuple[Grid, np.dtype]:
    if not header.spacing:
        raise no_spacing()
    check_data_file(header)
    reader = _read_information(kind, header)
    size = reader.GetSize()
    if len(size) < (2 if allow_2d else 3):
        raise not_3d()
    if len(size) > 3:
        raise ScanError("cine", "it holds a series of volumes. Save the one to measure as a 3D image.")
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    if reader.GetNumberOfComponents() > 1 or dtype.kind not in "uif":
        raise ScanError("unsupported", "it has several values per voxel. Save it with one grey channel.")
    if 0 in size:
        raise corrupt("its dimensions are missing")
    check_bytes(size, dtype.itemsize)

    scale, axes = header.mm_per_unit, len(size)
    stated = header.spacing[:axes] if kind is Kind.NIFTI else header.spacing  # NIfTI always gives three
    check_spacing(step * scale for step in stated)
    if len(stated) != axes or not np.allclose(stated, np.abs(reader.GetSpacing()), rtol=1e-4):
        raise no_spacing()
    direction = np.reshape(reader.GetDirection(), (axes, axes)) * np.sign(reader.GetSpacing())
    origin_mm = tuple(coordinate * scale for coordinate in reader.GetOrigin())
    with np.errstate(all="ignore"):
        square = np.allclose(direction.T @ direction, np.eye(axes), atol=1e-3)
    if not (square and np.isfinite(origin_mm).all()):
        cause = "its axes are not at right angles, or its origin is not a number"
        raise ScanError("bad_geometry", f"{cause}. Resample it to a regular grid.")
    spacing_mm = tuple(abs(step) * scale for step in reader.GetSpacing())
    return Grid(size, spacing_mm, origin_mm, tuple(direction.ravel().tolist())), dtype


def _read_information(kind: Kind, header: Header) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(IMAGE_IO[kind])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / HEADER_NAMES[kind]
        path.write_bytes(header.geometry)
        reader.SetFileName(str(path))
        try:
            with _silenced_stderr():
                reader.ReadImageInformation()
        except RuntimeError:  # ITK's message can quote the header
            check_spacing(step * header.mm_per_unit for step in header.spacing)
            raise corrupt("its header is invalid, or its axes are not at right angles") from None
    return reader


def _binary(voxels: np.ndarray) -> np.ndarray:
    highest = voxels.max()
    if voxels.dtype == np.uint8 and highest <= 1:
        return voxels
    if not np.isfinite(highest) or voxels.min() < 0:
        raise _not_a_mask("it has negative, NaN or infinite values", "Save it with 0 outside and 1 inside")
    inside = voxels != 0
    values = voxels[inside]
    if (values == highest).all():
        return inside.view(np.uint8)
    labels = np.unique(values)
    if highest <= 1:
        raise _not_a_mask("it is a probability map or a grey image, not a mask", "Threshold it first")
    if len(labels) > MAX_LABELS or (labels % 1).any():
        raise _not_a_mask(f"it is a grey image with {len(labels)} values, not a mask", "Give its mask instead")
    listed = ", ".join(f"{label:g}" for label in labels)
    remedy = "Save the placenta's label alone, or in 3D Slicer name one segment placenta."
    raise ScanError("several_labels", f"it has several labels ({listed}). {remedy}")


def _not_a_mask(cause: str, remedy: str) -> ScanError:
    return ScanError("not_a_mask", f"{cause}. {remedy}.")


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """The C libraries under ITK write to the descriptor directly, whatever ITK's warning switch says."""
    with _stderr_lock, Path(os.devnull).open("wb") as nowhere:
        original = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
