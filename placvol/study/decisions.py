"""The log of every decision on a run's scans. Entries are added, and never changed or removed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placvol.errors import PlacvolError
from placvol.study.folder import RunFolder, read_stored, write_stored

ACCEPT, REJECT, CLEAR = "accept", "reject", "clear"


@dataclass(frozen=True)
class Decision:
    """About one outline of one image, both named by their content."""

    time: str
    reviewer: str
    id: str
    decision: str
    corrected: bool  # whether the outline is a person's
    previous_ml: float
    volume_ml: float
    duplicate: bool  # whether the scan was flagged as one at the time
    note: str
    image_key: str
    outline_key: str
    previous_key: str

    @property
    def keeps_outline(self) -> bool:
        """Such an outline has a copy in reviewed/, and outlasts the model that drafted it."""
        return self.decision == ACCEPT or self.corrected


History = Sequence[Decision]  # of one scan, oldest first


def read_log(folder: RunFolder) -> list[Decision]:
    stored = read_stored(folder.log, "Restore it from a backup.")
    if stored is None and (copy := folder.path / "review_log.csv").exists():
        raise PlacvolError(f"{folder.log} is missing. Restore it from a backup, or delete {copy} to review afresh.")
    try:
        log = [Decision(**entry) for entry in stored["decisions"]] if stored else []
    except (KeyError, TypeError) as error:
        raise PlacvolError(f"{folder.log} is damaged. Restore it from a backup.") from error
    for decision in {each.id: each for each in log}.values():
        if decision.keeps_outline and not (path := folder.kept(decision.outline_key)).exists():
            raise PlacvolError(f"{path}, the reviewed mask of {decision.id}, is missing. Restore it from a backup.")
    return log


def write_log(folder: RunFolder, log: Sequence[Decision]) -> None:
    write_stored(folder.log, {"decisions": [vars(decision) for decision in log]})


def by_scan(log: Sequence[Decision]) -> Mapping[str, History]:
    """Empty for a scan with no decision."""
    histories = defaultdict(list)
    for decision in log:
        histories[decision.id].append(decision)
    return histories


def standing(history: History, image_key: str) -> Decision | None:
    """The last decision on this very image, unless it was cleared."""
    last = next((each for each in reversed(history) if each.image_key == image_key), None)
    return last if last and last.decision != CLEAR else None


def has_lapsed(history: History, image_key: str) -> bool:
    """Whether the id was decided on, but only while it named another image."""
    return bool(history) and history[-1].decision != CLEAR and all(each.image_key != image_key for each in history)
