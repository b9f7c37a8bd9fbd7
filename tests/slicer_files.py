"""Segmentations as 3D Slicer's developer guide describes them, written without ITK."""

import gzip

import numpy as np


def write_segmentation(path, layers, segments, origin=(0, 0, 0), spacing=(0.5, 0.5, 0.5), ras=False, more=""):
    """`layers` are [z, y, x] arrays. A segment is (name, layer, value), or only a name as in older files."""
    voxels = np.stack(layers, axis=-1).astype(np.uint8)
    layered = len(layers) > 1
    directions = " ".join(f"({x:g},{y:g},{z:g})" for x, y, z in np.diag(spacing))
    lines = [
        "NRRD0004",
        "# Complete NRRD file format specification at:",
        "# http://teem.sourceforge.net/nrrd/format.html",
        "type: unsigned char",
        f"dimension: {3 + layered}",
        f"space: {'right-anterior-superior' if ras else 'left-posterior-superior'}",
        f"sizes: {' '.join(map(str, voxels.shape[::-1][not layered :]))}",
        f"space directions: {'none ' * layered}{directions}",
        f"kinds: {'list ' * layered}domain domain domain",
        "encoding: gzip",
        f"space origin: ({','.join(map(str, origin))})",
    ]
    for number, segment in enumerate(segments):
        values = [segment] if isinstance(segment, str) else segment
        stated = zip(("Name", "Layer", "LabelValue"), values, strict=False)
        lines += [f"Segment{number}_{key}:={value}" for key, value in stated]
        lines.append(f"Segment{number}_Tags:=Segmentation.Status:inprogress|TerminologyEntry:~SCT^85756007^Tissue|")
    lines += ["Segmentation_ReferenceImageExtentOffset:=35 86 -1", *more.splitlines(), "", ""]
    path.write_bytes("\n".join(lines).encode() + gzip.compress(voxels.tobytes(), 1))
    return path
