"""`placvol segment`: scans or 2D images to masks."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from placvol.errors import PlacvolError
from placvol.measure.draft import make_draft
from placvol.measure.opening import open_sonogram
from placvol.measure.settings import InferenceSettings, Method
from placvol.preset import Preset, load_preset
from placvol.read.discover import find_pictures, find_scans
from placvol.read.itk import write_image
from placvol.read.labels import is_picture, write_picture
from placvol.segment.card import read_card
from placvol.segment.model import Model, load_model, workers_model
from placvol.study.outcome import Outcome, is_collection, on_each, on_file, write_outcomes
from placvol.workers import Progress, silent


def segment(
    scan: str | Path,
    output: str | Path,
    *,
    model: str | Path | None = None,
    pipeline: str | Path | Preset = "default",
    raw: bool = False,
    samples: int | None = None,
    maps: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """Segment a file to a file, or a folder or manifest to a folder with a table, segments.csv."""
    scan, output, preset = Path(scan), Path(output), load_preset(pipeline)
    folder, method = preset.model_folder(model), preset.method
    if samples is not None:
        method = method.model_copy(update={"inference": InferenceSettings(samples=samples, seed=method.inference.seed)})
    card = read_card(folder)
    flat = card.preprocessing.dimensions == 2
    if not is_collection(scan):
        if is_picture(scan) and not flat:
            raise PlacvolError(f"{scan} is a 2D image, and the model is for 3D scans. Give a 2D one with --model.")
        return on_file(
            partial(_segment, partial(load_model, folder), method, raw, maps and output.parent), scan, output
        )

    if flat:
        sources = find_pictures([scan], exclude=[output])
    else:
        sources = {each.id: each.path for each in find_scans([scan], exclude=[output]).sources}
    stage = partial(_segment, partial(workers_model, folder), method, raw, maps and output)
    outcomes = on_each(stage, sources, [output], ".png" if flat else ".nii.gz", jobs, progress)
    write_outcomes(outcomes, output / "segments.csv")
    return outcomes


def _segment(
    load: Callable[[], Model],
    method: Method,
    raw: bool,
    maps_root: Path | Literal[False],
    scan: Path,
    output: Path,
) -> Outcome:
    model = load()
    sonogram = open_sonogram(scan, model.card.preprocessing.dimensions)
    draft = make_draft(sonogram, model, method, bool(maps_root))
    segmentation = draft.segmentation
    mask = segmentation.mask if raw else draft.mask
    if mask.array.ndim == 2:
        write_picture(mask, output)
    elif model.card.labels:
        write_image(mask, output, replace(draft.stamp, voxels=int(np.count_nonzero(mask.array))).note())

    for kind, image in {"attention": segmentation.attention, "uncertainty": segmentation.uncertainty}.items():
        if maps_root and image:
            name = re.sub(r"\.(nii\.gz|\w+)$", f".{kind}.nii.gz", output.relative_to(maps_root).as_posix())
            write_image(image, maps_root / "maps" / name)
    more = {f"p_{name}": round(share, 4) for name, share in segmentation.positions.items()}
    if not raw and draft.interval_ml[0] is not None:
        more |= {
            "volume_low_ml": round(draft.interval_ml[0], 3),
            "volume_high_ml": round(draft.interval_ml[1], 3),
        }
    volume_ml = mask.volume_ml() if model.card.measures_volume else None
    return Outcome.of(draft.stamp, volume_ml, message=" ".join(sonogram.notes), more=more)
