"""The measurements drawn on a pelvic-floor image, in the colours of van den Noort's Figure 3."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from placvol.files import replacing
from placvol.image import Image, bounding_box
from placvol.measure.postprocess import dilate
from placvol.pelvic.measure import HIATUS, MUSCLE, PelvicFloor

SIDE = 420
COLOURS = {"area": "#2fd08a", "muscle": "#ff4a3d", "length": "#cf8cff", "width": "#ffab1a", "line": "#3fa9ff"}
_MARGIN_MM = 8  # an export's margins can show the woman's name, so only the surroundings of the mask are kept


def write_overlay(grey: np.ndarray, labels: Image, floor: PelvicFloor, path: Path) -> None:
    spacing_mm = np.array(labels.grid.spacing_mm[::-1])
    box = bounding_box(labels.array, round(_MARGIN_MM / spacing_mm.max()))
    assert box is not None
    extent_mm, corner = spacing_mm * grey[box].shape, np.array([side.start for side in box])
    zoom = SIDE / extent_mm.max()
    height, width = np.maximum(np.rint(extent_mm * zoom), 1).astype(int).tolist()

    picture = PIL.Image.fromarray(grey[box]).resize((width, height)).convert("RGB")
    for label, name in (MUSCLE, "muscle"), (HIATUS, "area"):
        inside = np.array(PIL.Image.fromarray((labels.array[box] == label) * np.uint8(255)).resize(picture.size)) > 127
        picture.paste(COLOURS[name], mask=PIL.Image.fromarray(inside & dilate(~inside, 1)))

    lines = [("line", line) for line in floor.muscle.lines] if floor.muscle else []
    if floor.hiatus:
        lines += [("length", floor.hiatus.length_line), ("width", floor.hiatus.width_line)]
    pen = PIL.ImageDraw.Draw(picture)
    for name, line in lines:
        points = (line - (corner - 0.5) * spacing_mm) * zoom - 0.5
        pen.line(points[:, ::-1].ravel().tolist(), COLOURS[name], width=3, joint="curve")
    pen.line([8, height - 8, 8 + 10 * zoom, height - 8], "white", width=3)
    pen.text((8, height - 26), "1 cm", "white", font_size=13)

    square = PIL.Image.new("RGB", (SIDE, SIDE))
    square.paste(picture, ((SIDE - width) // 2, (SIDE - height) // 2))
    with replacing(path) as temporary:
        square.save(temporary, quality=88, subsampling=0)
