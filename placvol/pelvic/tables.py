"""The tables of a study: a row for each image, and their summary for each manoeuvre."""

from collections.abc import Collection, Sequence

import pandas as pd

from placvol.measure.status import NOT_VALIDATED
from placvol.pelvic.checks import REASONS
from placvol.pelvic.inputs import MANOEUVRES, Source
from placvol.pelvic.job import Result
from placvol.pelvic.measure import MEASUREMENTS

COLUMNS = [
    "id", "subject", "manoeuvre", "status", "reason", *MEASUREMENTS, "hiatus_tilt_degrees", "measured_by",
    "pixel_x_mm", "pixel_y_mm", "pixel_from", "grey_from", "simulated", "used_in_training", "message",
]  # fmt: skip
_DECIMALS = dict.fromkeys(MEASUREMENTS, 3) | {"hiatus_tilt_degrees": 1, "pixel_x_mm": 6, "pixel_y_mm": 6}


def image_table(sources: Sequence[Source], results: Sequence[Result], vouched: Collection[str] = ()) -> pd.DataFrame:
    """`COLUMNS`, and a checksum of the `content` of image and mask. A validation has `vouched` for some ids."""
    copied = pd.Series([result.row.get("content") for result in results]).duplicated(keep=False)
    rows = []
    for source, result, is_copy in zip(sources, results, copied, strict=True):
        reasons = {*result.reasons, *["duplicate"] * is_copy} - ({NOT_VALIDATED} if source.id in vouched else set())
        verdict = {"status": "review" if reasons else "ok", "reason": ";".join(filter(reasons.__contains__, REASONS))}
        if result.error:
            verdict = {"status": "failed", "reason": result.error.code, "message": result.error.message}
        rows.append({"id": source.id, "subject": source.subject, "manoeuvre": source.manoeuvre} | result.row | verdict)
    table = pd.DataFrame(rows, columns=[*COLUMNS, "content"]).astype(dict.fromkeys(_DECIMALS, float))
    return table.fillna({"simulated": 0, "used_in_training": 0}).round(_DECIMALS)


def by_manoeuvre(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(name, part) for name in MANOEUVRES if len(part := table[table["manoeuvre"] == name])]


def summary_table(table: pd.DataFrame) -> pd.DataFrame:
    """Only of images whose status is ok."""
    rows = [
        (manoeuvre, name, len(part), part[name].mean(), part[name].std())
        for manoeuvre, part in by_manoeuvre(table[table["status"] == "ok"])
        for name in MEASUREMENTS
    ]
    return pd.DataFrame(rows, columns=["manoeuvre", "measurement", "n", "mean", "sd"])
