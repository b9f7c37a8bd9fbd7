"""The grey volume of a Kretz stream, the format of GE Voluson scanners."""

import math
from dataclasses import replace

import numpy as np

from placvol.errors import ScanError
from placvol.image import Grid
from placvol.read.kretz_records import Records
from placvol.read.limits import check_bytes, check_extent, check_spacing, not_3d
from placvol.read.opening import corrupt
from placvol.read.scan import Fan, Scan

CONTENT_FLAGS = (0x0001, 0x0100)
DISPLAY_SCALE = (0x0010, 0x0022)
DIMENSIONS = ((0xC000, 1), (0xC000, 2), (0xC000, 3))
STEP_M = (0xC100, 1)
APEX_OFFSET, AXIS_OFFSET = (0xC200, 1), (0xC200, 2)
PHI, THETA = (0xC300, 1), (0xC300, 2)
GREY, CINE = (0xD000, 1), (0xD600, 1)
ENCODED_CINE_GROUP = 0xD700
COMPRESSION_MARKERS = ((0xD100, 1), (0x0002, 0x1000), (0x0002, 0x1100), (0x0002, 0x1200))
SUB_VOLUMES = {"grey": GREY, "colour Doppler": (0xD000, 0x0101), "power Doppler": (0xD000, 0x0201)}
CARTESIAN_FLAGS, CARTESIAN_GREY_FLAG, BEAM_GREY_FLAG = 0x07, 0x01, 0x10

# The only text that is ever read. Most other records are unidentified, and some name the patient.
ALLOWED_TEXT = {
    "scanner": (0x0150, 0x0029),
    "probe": (0x0130, 0x0001),
    "displayed_depth_cm": (0x0150, 0x0018),
}

MAX_ANGLE_DEG, MAX_OFFSET_MM = 100, 200
OFF_CENTRE_NOTE_DEG, OFF_CENTRE_REVIEW_DEG, OFF_CENTRE_MAX_DEG = 1, 15, 45


def read_kretz(records: Records) -> Scan:
    if not records.length(GREY):
        raise _why_no_volume(records)
    size = tuple(int(records.number(tag, "<u2") or 0) for tag in DIMENSIONS)
    if 0 in size:
        raise corrupt("its dimensions are missing")
    if 1 in size:
        raise not_3d()
    check_bytes(size)
    step_mm = 1000 * (records.number(STEP_M) or 0)
    check_spacing([step_mm])
    read = _read_cartesian if _is_cartesian(records) else _read_fan
    scan = read(records, size, step_mm)
    return replace(_mention_cine(scan, records), metadata=_metadata(records))


def _why_no_volume(records: Records) -> ScanError:
    if records.has_group(ENCODED_CINE_GROUP):
        return ScanError(
            "compressed_cine",
            "it holds a 4D cine in an encoding that only GE software reads. "
            "Export one static 3D volume, with compression off.",
        )
    if any(marker in records for marker in COMPRESSION_MARKERS):
        return ScanError(
            "compressed",
            "its volume is wavelet-compressed, which only GE software reads. "
            "Export it again from the scanner or 4D View with compression off.",
        )
    if CINE in records:
        return ScanError("cine", "it holds a 4D cine with no still volume. Export one of its volumes as static 3D.")
    doppler = " and ".join(_sub_volumes(records))
    cause = f"it holds only {doppler}, with no grey volume" if doppler else "it holds no 3D grey volume"
    return ScanError("no_grey_volume", f"{cause}. Export a 3D B-mode volume, with compression off.")


def _is_cartesian(records: Records) -> bool:
    cartesian = not records.length(THETA)
    if cartesian != (not records.length(PHI)):
        raise _bad_geometry("it has only one of its two angle tables")
    flags = records.number(CONTENT_FLAGS, "<u4")
    if flags is not None:
        grey_flags = int(flags) & (CARTESIAN_GREY_FLAG | BEAM_GREY_FLAG)
        agreed = int(flags) & CARTESIAN_FLAGS if cartesian else grey_flags != CARTESIAN_GREY_FLAG
        if not agreed:
            raise _bad_geometry("its flags and its angle tables disagree on whether it is Cartesian")
    return cartesian


def _read_cartesian(records: Records, size: tuple[int, ...], step_mm: float) -> Scan:
    check_extent([count * step_mm for count in size])
    scan = Scan(records.voxels(GREY, size[::-1]), Grid(size, (step_mm,) * 3))
    if records.number(APEX_OFFSET) and CONTENT_FLAGS not in records:
        scan = scan.remarking(
            "The file has a probe's offsets but no angle tables, and is read as Cartesian. "
            "Check that its picture shows the shape of a fan."
        )
    other_mm = records.number(DISPLAY_SCALE)
    if other_mm and not math.isclose(other_mm, step_mm, rel_tol=0.003):  # 1% in volume
        note = (
            f"The file gives two voxel sizes, {step_mm:.4g} and {other_mm:.4g} mm; the first is used. "
            "Check a distance against the scanner's calipers."
        )
        return scan.remarking(note, "spacing_conflict")
    return scan


def _read_fan(records: Records, size: tuple[int, ...], step_mm: float) -> Scan:
    samples, beams, frames = size
    apex, axis = records.number(APEX_OFFSET), records.number(AXIS_OFFSET)
    if apex is None or axis is None:
        raise _bad_geometry("the probe's offsets are missing")
    first_mm, axis_mm = apex * step_mm, -axis * step_mm
    radius_mm = first_mm + step_mm * np.arange(samples)
    if not (0 <= first_mm <= MAX_OFFSET_MM and -MAX_OFFSET_MM <= axis_mm < radius_mm[-1]):
        raise _bad_geometry("its offsets are not those of a swept convex probe")
    theta, beam_order = _ascending_angles(records.numbers(THETA, "<f8"), beams, "beam")
    phi, frame_order = _ascending_angles(records.numbers(PHI, "<f8"), frames, "sweep")
    fan = Fan(radius_mm, theta, phi, axis_mm)
    low, high = fan.bounds_mm()
    check_extent((high - low).tolist())

    scan = Scan(records.voxels(GREY, fan.shape)[frame_order, beam_order], fan)
    for name, table in ("beam", theta), ("sweep", phi):
        centre = abs(_centre_deg(table))
        if centre > OFF_CENTRE_NOTE_DEG:
            # Readers disagree on the zero of angle. That only turns a sweep, but it distorts a fan of beams.
            doubtful = name == "beam" and centre > OFF_CENTRE_REVIEW_DEG
            note = f"The {name} angles are centred {centre:.1f} degrees off the probe's axis."
            scan = scan.remarking(note, "off_centre" if doubtful else None)
    return scan


def _ascending_angles(table: np.ndarray, count: int, name: str) -> tuple[np.ndarray, slice]:
    """The angles from straight down, and the slice that puts the voxels in their order."""
    if len(table) != count:
        raise _bad_geometry(f"it has {len(table)} {name} angles where its dimensions need {count}")
    order = slice(None, None, -1 if table[0] > table[-1] else 1)
    with np.errstate(invalid="ignore"):  # damaged bytes can spell a signalling NaN
        angles = table[order] - np.pi / 2
    in_range = (np.abs(angles) <= math.radians(MAX_ANGLE_DEG)).all()
    if not in_range or abs(_centre_deg(angles)) > OFF_CENTRE_MAX_DEG:
        raise _bad_geometry(f"its {name} angles do not point away from the probe")
    if np.diff(angles).min() < 1e-6:
        raise _bad_geometry(f"its {name} angles do not steadily rise or fall, as a convex probe's do")
    return angles, order


def _centre_deg(angles: np.ndarray) -> float:
    return math.degrees(angles[0] + angles[-1]) / 2


def _bad_geometry(cause: str) -> ScanError:
    remedy = "Export it again, or save it from 4D View as a Cartesian volume."
    return ScanError("bad_geometry", f"{cause}. {remedy}")


def _mention_cine(scan: Scan, records: Records) -> Scan:
    measured = "Only the still volume stored with it is measured; the file does not say which moment that is."
    count, remainder = divmod(records.length(CINE), scan.voxels.size)
    if remainder:
        note = f"The file holds a 4D cine that is not a whole number of volumes. {measured}"
        return scan.remarking(note, "damaged_cine")
    if count:
        return scan.remarking(f"The file holds a 4D cine of {count} volumes. {measured}")
    if records.has_group(ENCODED_CINE_GROUP):
        return scan.remarking(f"The file holds an encoded 4D cine. {measured}")
    return scan


def _sub_volumes(records: Records) -> list[str]:
    return [name for name, tag in SUB_VOLUMES.items() if records.length(tag)]


def _metadata(records: Records) -> dict[str, str]:
    texts = {name: text for name, tag in ALLOWED_TEXT.items() if (text := records.text(tag))}
    return {"sub_volumes": ", ".join(_sub_volumes(records)), **texts}
