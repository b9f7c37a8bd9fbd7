"""Reading a table of decisions, as the review page saves it or as a person types it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from placvol.clinical.records import Records
from placvol.clinical.settings import TableSettings
from placvol.errors import PlacvolError
from placvol.study.decisions import ACCEPT, CLEAR, REJECT
from placvol.tables.numbers import is_missing
from placvol.tables.problems import listed

_WORDS = {"accept": ACCEPT, "accepted": ACCEPT, "reject": REJECT, "rejected": REJECT, "clear": CLEAR}
_COLUMNS = ("decision", "corrected_mask", "mask", "reviewer", "note", "outline")


@dataclass(frozen=True)
class Verdict:
    """What one row asks for."""

    decision: str = ACCEPT
    mask: Path | None = None
    reviewer: str = ""
    note: str = ""
    outline_key: str = ""  # of what the review page showed


def read_verdicts(path: Path, image_keys: Mapping[str, str]) -> tuple[dict[str, Verdict], list[str]]:
    """Verdicts by scan id, and notes. `image_keys` has every scan of the run. All problems are raised at once."""
    try:
        records = Records(path, TableSettings(), ["id"], _COLUMNS)
    except PlacvolError as error:
        if isinstance(error.__cause__, UnicodeError):  # the usual remedy names the preset, which review does not take
            raise PlacvolError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from error
        raise
    if not any(name in records for name in _COLUMNS[:3]):
        raise PlacvolError(f"{path} has no column decision or corrected_mask. Its headers are: {records.headers}.")
    scans_of = defaultdict(list)
    for name, key in image_keys.items():
        scans_of[key].append(name)

    verdicts: dict[str, Verdict] = {}
    restored = []
    for number, row in records.table.to_dict("index").items():
        word, file, other_file, reviewer, note, key = (
            "" if is_missing(cell := row.get(column, "")) and column not in ("reviewer", "note") else cell
            for column in _COLUMNS
        )
        name, file, key = row["id"], file or other_file, key.lower()
        if not (word or file):
            continue
        # A spreadsheet turns 007 into 7, and 1-2 into a date. The key still says which scan was shown.
        if name not in image_keys and len(shown := scans_of.get(key.partition("-")[0], [])) == 1 and key:
            restored.append(f"{name} as {shown[0]}")
            name = shown[0]
        mask = path.parent / file.replace("\\", "/") if file else None
        verdict = Verdict(_WORDS.get(word.lower() or ACCEPT, ""), mask, reviewer, note, key)
        first = verdicts.setdefault(name, verdict)
        faults = {
            f'the run has no scan "{name}". Use its id from volumes.csv': name not in image_keys,
            f'the decision "{word}" is not accept, reject or clear': not verdict.decision,
            f"there is no file {mask}. Give its path from this table's folder": mask and not mask.is_file(),
            "clear brings back the model's draft, so it takes no mask": mask and verdict.decision == CLEAR,
            f"an earlier row decides otherwise on {name}. Keep one": (first.decision, first.mask)
            != (verdict.decision, mask),
        }
        for fault in (text for text, found in faults.items() if found):
            records.problems.add(f"row {number}: {fault}.")
    records.problems.raise_any()
    notes = [f"Ids that a spreadsheet changed were read by their outline: {listed(restored, 10)}."] * bool(restored)
    return verdicts, [*records.notes, *notes]
