"""Label maps in 2D or 3D, and 2D pictures."""

import warnings
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from placvol.errors import PlacvolError, ScanError
from placvol.files import replacing
from placvol.image import Grid, Image
from placvol.read.itk import MAX_LABELS, read_stored_mask
from placvol.read.opening import corrupt, errors_naming

PICTURE_EXTENSIONS = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")
MAX_PIXELS = 50_000_000
UNKNOWN_SPACING = (1.0, 1.0)  # a picture's pixels have no size: this is never taken as mm

DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B")


def is_picture(path: Path) -> bool:
    """By its name, so that a damaged picture is still accounted for."""
    return path.suffix.lower() in PICTURE_EXTENSIONS


def read_picture(path: Path) -> Image:
    """8-bit grey. Colour becomes luminance; a deeper picture is scaled so that its brightest is 255."""
    with errors_naming(path):
        picture = decode_picture(path)
        if picture.mode not in DEEP_MODES:
            return flat_image(np.array(picture.convert("RGBA").convert("L") if picture.mode != "L" else picture))
        grey = np.array(picture, float)
        if not np.isfinite(grey).all():
            raise corrupt("it has NaN or infinite pixels")
        grey -= min(grey.min(), 0)
        return flat_image(np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8))


def read_labels(path: Path) -> Image:
    """Label numbers as uint8, with 0 outside. A mask of 0 and 255 reads as 0 and 1."""
    with errors_naming(path):
        if not is_picture(path):
            stored = read_stored_mask(path, allow_2d=True)
            return Image(_label_numbers(stored.array), stored.grid)
        picture = decode_picture(path)
        if picture.format == "JPEG":
            raise ScanError("not_a_mask", "JPEG changes the values of a mask. Save the original as PNG.")
        return flat_image(_label_numbers(_painted(picture)))


def read_strokes(path: Path) -> Image:
    """Seeds for the random walker: 1 placenta, 2 background and 0 unmarked, with some of each."""
    with errors_naming(path):
        stored = read_stored_mask(path, strokes=True)
        strokes = _label_numbers(stored.array)
        if (found := np.unique(strokes[strokes > 0]).tolist()) != [1, 2]:
            raise ScanError(
                "not_strokes",
                f"its labels are {', '.join(map(str, found)) or 'all 0'}. Draw 1 in the placenta and 2 round it, "
                "or in 3D Slicer name one segment placenta and draw the background in another.",
            )
        return Image(strokes, stored.grid)


def write_picture(labels: Image, path: Path) -> None:
    """Write the label numbers as a PNG, atomically."""
    if path.suffix.lower() != ".png":
        raise PlacvolError(f"{path}: a 2D mask is written as PNG. End the name with .png.")
    with replacing(path) as temporary:
        PIL.Image.fromarray(labels.array.astype(np.uint8)).save(temporary, "PNG")


def flat_image(array: np.ndarray) -> Image:
    return Image(array, Grid(array.shape[::-1], UNKNOWN_SPACING, (0.0, 0.0), (1.0, 0.0, 0.0, 1.0)))


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large()


def _too_large() -> ScanError:
    return ScanError("too_large", f"it has over {MAX_PIXELS // 10**6} million pixels. Crop or shrink it.")


def decode_picture(path: Path) -> PIL.Image.Image:
    """The picture, turned as a viewer shows it."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            picture = PIL.Image.open(file, formats=("PNG", "BMP", "JPEG", "TIFF"))
            check_pixels(*picture.size)
            if getattr(picture, "n_frames", 1) > 1:
                raise ScanError("cine", "it holds several frames. Save each as a picture of its own.")
            PIL.ImageOps.exif_transpose(picture, in_place=True)  # this also loads the pixels
        except PIL.Image.DecompressionBombError:
            raise _too_large() from None
        except PIL.UnidentifiedImageError:
            cause = "it is not a PNG, BMP, JPEG or TIFF picture"
            raise ScanError("not_a_picture", f"{cause}. Export it again in one of those formats.") from None
        except (OSError, SyntaxError, ValueError, TypeError):  # all of which Pillow's decoders raise
            raise corrupt("its pixels cannot be decoded") from None
    return picture


def _painted(picture: PIL.Image.Image) -> np.ndarray:
    """One value for each pixel: its grey level, its palette index, or whether it has the one colour."""
    if len(picture.getbands()) == 1:
        return np.array(picture)
    pixels = np.array(picture.convert("RGBA"))
    colours, opacity = pixels[..., :3], pixels[..., 3]
    painted = colours.any(axis=-1)
    if not opacity.all() and (painted != (opacity > 0)).any():
        raise ScanError("not_a_mask", "its transparent part is not its black part. Save it with no transparency.")
    if (colours == colours[..., :1]).all():
        return colours[..., 0]
    if np.ptp(colours[painted], axis=0).any():
        raise ScanError("not_a_mask", "it has several colours. Save the labels as grey values or with a palette.")
    return np.asarray(painted)


def _label_numbers(voxels: np.ndarray) -> np.ndarray:
    highest = voxels.max()
    if voxels.dtype.kind in "bu" and highest <= 1:
        return (voxels != 0).view(np.uint8)
    if not np.isfinite(highest) or voxels.min() < 0:
        raise ScanError("not_a_mask", "it has negative, NaN or infinite values. Save it with 0 outside.")
    labels = np.unique(voxels[voxels != 0])
    if len(labels) == 1 and highest not in range(255):
        return (voxels != 0).view(np.uint8)
    if len(labels) > MAX_LABELS or (labels % 1).any() or highest > 255:
        cause = f"it is a grey image or a probability map, with {len(labels)} values"
        raise ScanError("not_a_mask", f"{cause}. Give a mask of up to {MAX_LABELS} whole numbers below 256.")
    return voxels.astype(np.uint8)
