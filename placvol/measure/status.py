"""Why a volume is or is not trusted, and how that travels in the header of an image or mask."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from placvol.errors import ScanError
from placvol.read.itk import read_note

NOT_VALIDATED = "model_not_validated"

# A header stores a reason by its place here, so new ones go at the end.
REASONS = {
    NOT_VALIDATED: "The model has not been validated on this study's scans.",
    "no_placenta": "The model found no placenta.",
    "cut_by_fov": "The placenta reaches the edge of the scan, so part of it may be missing.",
    "high_gain": "Much of the image is saturated white.",
    "uncertain": "The model is unsure of much of the outline.",
    "implausible_volume": "The volume is outside the preset's limits.",
    "lobe_dropped": "Postprocessing removed a sizeable separate part.",
    "ga_outside_model": "The gestational age is outside the range that the model was trained on.",
    "spacing_conflict": "The file states two different voxel sizes.",
    "off_centre": "The beam angles are far off centre, where the geometry is unconfirmed.",
    "damaged_cine": "The file's cine data are damaged.",
    "missing_voxels": "Some voxels are not numbers.",
    "duplicate": "Another scan in the study has the same content.",
    "implausible_shape": "The outline is more ragged than a placenta.",
    "unfamiliar": "The scan looks unlike any that the model was trained or validated on.",
    "misaligned": "A view does not match the others, or barely overlaps them. Check their order and placing.",
    "views_disagree": "The views' outlines differ where they overlap.",
}


@dataclass(frozen=True)
class Stamp:
    """What placvol knows of a file that it wrote."""

    reasons: tuple[str, ...] = ()
    simulated: bool = False
    position: str = ""
    voxels: int | None = None  # of a mask, so that an edit shows; None for a grey image

    @property
    def status(self) -> str:
        return "review" if self.reasons else "ok"

    def adding(self, *reasons: str) -> Self:
        return replace(self, reasons=ordered(*self.reasons, *reasons))

    def note(self) -> str:
        bits = sum(1 << list(REASONS).index(reason) for reason in set(self.reasons))
        voxels = "-" if self.voxels is None else self.voxels
        return f"placvol 1 {bits:x} {int(self.simulated)} {self.position or '-'} {voxels}"


def ordered(*reasons: str) -> tuple[str, ...]:
    return tuple(sorted(set(reasons), key=list(REASONS).index))


def read_stamp(path: Path) -> Stamp | None:
    """None for a file from elsewhere."""
    note = read_note(path)
    match note.split():
        case []:
            return None
        case [_, "1", bits, simulated, position, voxels] if re.fullmatch(r"[\da-f]+ (-|\d+)", f"{bits} {voxels}"):
            if int(bits, 16) < 1 << len(REASONS):
                reasons = tuple(reason for place, reason in enumerate(REASONS) if int(bits, 16) >> place & 1)
                return Stamp(reasons, simulated == "1", position.strip("-"), None if voxels == "-" else int(voxels))
    raise ScanError("unsupported", f"{path.name}: its status is from a newer placvol. Upgrade placvol.")
