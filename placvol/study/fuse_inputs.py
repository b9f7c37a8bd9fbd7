"""The examinations to fuse: views named one by one, or a manifest with a row for each view."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placvol.errors import PlacvolError
from placvol.fuse.holder import MAX_VIEWS
from placvol.read.ids import Entry, absolute, id_key, is_safe_id
from placvol.read.manifest import TABLE_EXTENSIONS


@dataclass(frozen=True)
class ViewFiles:
    image: Path
    mask: Path | None = None
    transform: Path | None = None


@dataclass(frozen=True)
class Examination:
    id: str
    subject: str
    views: tuple[ViewFiles, ...]  # in the order of a holder's probes

    @property
    def files(self) -> list[Path]:
        return [path for view in self.views for path in vars(view).values() if path]


def is_manifest(paths: Sequence[Path]) -> bool:
    return any(path.suffix.lower() in TABLE_EXTENSIONS for path in paths)


def wrong_usage(
    views: Sequence[Path], masks: Sequence[Path], transforms: Sequence[Path], holder: object, model: object
) -> str:
    """What is amiss with the arguments themselves, or ""."""
    cohort = is_manifest(views)
    faults = {
        "Give --holder or --transform, not both.": holder and transforms,
        "Give --mask or --model, not both.": masks and model,
        "Give a manifest alone; it names the masks and the transforms.": cohort and (views[1:] or masks or transforms),
        "Give each view's file, in order, or a manifest. A folder has no order.": any(map(Path.is_dir, views)),
        f"Give 2 to {MAX_VIEWS} views, or a manifest.": not cohort and not 2 <= len(views) <= MAX_VIEWS,
        f"Give --mask once for each of the {len(views)} views.": len(masks) not in (0, len(views)),
        f"Give --transform once for each of the {len(views)} views.": len(transforms) not in (0, len(views)),
        "A view is given twice. Give each once.": len(set(map(absolute, views))) < len(views),
    }
    return next((text for text, found in faults.items() if found), "")


def one_examination(views: Sequence[Path], masks: Sequence[Path], transforms: Sequence[Path]) -> Examination:
    """It takes its id from its first view."""
    name = Entry(absolute(views[0])).name()
    columns = (map(absolute, paths) if paths else [None] * len(views) for paths in (masks, transforms))
    return Examination(name, name, tuple(map(ViewFiles, map(absolute, views), *columns)))


def read_examinations(path: Path) -> list[Examination]:
    """Every problem is reported at once, by row. A file that is missing fails only its own examination."""
    from placvol.tables.problems import Problems  # workers import this module, and need no pandas
    from placvol.tables.read import read_table

    problems, found = Problems(path), dict[str, Examination]()
    for number, row in read_table(path, ["id", "image"], ["mask", "transform", "subject"]).to_dict("index").items():
        name, cells = row["id"], [row.get(column, "") for column in ("image", "mask", "transform")]
        subject = row.get("subject", "")
        first = found.get(id_key(name), Examination(name, subject or name, ()))
        if not cells[0] or "\0" in "".join(cells):
            problems.add(f"row {number}: a file's path is missing or garbled. Fill it in, or delete the row.")
            continue
        image, mask, transform = (absolute(path.parent / cell.replace("\\", "/")) for cell in cells)
        view = ViewFiles(image, mask if cells[1] else None, transform if cells[2] else None)
        faults = {
            f"the id {name!r} cannot name a file. Use one without `..`, `:` or a backslash": not is_safe_id(name),
            f"the id {name!r} is spelt {first.id!r} in an earlier row. Spell them alike": name != first.id,
            f"an earlier row gives {name} to another subject. Give each one": subject not in ("", first.subject),
            f"{name} has this image already. Delete the row": any(image == each.image for each in first.views),
            f"{name} has over {MAX_VIEWS} views. Keep the best": len(first.views) >= MAX_VIEWS,
        }
        wrong = [text for text, applies in faults.items() if applies]
        for text in wrong:
            problems.add(f"row {number}: {text}.")
        if not wrong:
            found[id_key(name)] = Examination(name, first.subject, (*first.views, view))
    problems.raise_any()
    if not found:
        raise PlacvolError(f"{path} lists no views. Add a row for each, with its examination's id and its image.")
    return list(found.values())
