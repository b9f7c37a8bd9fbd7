"""Giving each file an id that is unique, and safe to use as a path under an output folder."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path

# A final number is no extension: DICOM files are often named by their UID.
EXTENSION = re.compile(r"(?<=[^/.])\.(nii\.gz|(nii\.(gz\.)?)?seg\.nrrd|4dv|[a-z][a-z0-9]{0,4})$", re.IGNORECASE)
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)
_OUTPUT_NAME = re.compile(r"\.(nii|nii\.gz|jpg|png)(?=/)")


@dataclass(frozen=True)
class Entry:
    """A file that was found, with whatever a manifest says of it."""

    path: Path  # absolute
    depth: int = 1  # how many of the path's last parts lie under the folder given
    id: str = ""
    subject: str = ""

    def name(self, extra_folders: int = 0, extension: bool = False) -> str:
        name = "/".join(self.path.parts[1:][-self.depth - extra_folders :])
        name = "".join("_" if _is_unwritable(character) else character for character in name)
        return self.id or (name if extension else EXTENSION.sub("", name))


def absolute(path: Path) -> Path:
    """The path without `..`. A link keeps its own name, since that is the name the user knows."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def unique_ids(entries: Sequence[Entry]) -> list[str]:
    """Names that collide gain their extension, then enclosing folders, and at last a number."""
    ids = _lengthened(entries)
    # The picture of `a` cannot be written where `a.jpg/b` needs a folder.
    blocked = {key[: match.start()] for key in map(id_key, ids) for match in _OUTPUT_NAME.finditer(key)}
    surplus = [index for group in _collisions(ids) for index in sorted(group, key=lambda i: not entries[i].id)[1:]]
    taken = {id_key(name) for name in ids} | blocked
    for index in dict.fromkeys([*surplus, *(index for index, name in enumerate(ids) if id_key(name) in blocked)]):
        numbered = (f"{ids[index]}~{number}" for number in count(2))
        ids[index] = next(name for name in numbered if id_key(name) not in taken)
        taken.add(id_key(ids[index]))
    return ids


def _lengthened(entries: Sequence[Entry]) -> list[str]:
    ids = [entry.name() for entry in entries]
    deepest = max(len(entry.path.parts) for entry in entries)
    for extra_folders, extension in product(range(deepest), (False, True)):
        groups = _collisions(ids)
        if not groups:
            return ids
        for group in groups:
            longer = {index: entries[index].name(extra_folders, extension) for index in group}
            if len({id_key(name) for name in longer.values()}) > 1:
                for index, name in longer.items():
                    ids[index] = name
    return ids


def id_key(text: str) -> str:
    """Equal for two ids that Windows or macOS would store as one file."""
    return unicodedata.normalize("NFC", text).casefold()


def is_safe_id(text: str) -> bool:
    """Windows drops a dot or a space from the end of a folder's name, and takes names such as NUL for devices."""
    forbidden, parts = ':<>"|?*' if sys.platform == "win32" else ":", text.split("/")
    return (
        not any(character in forbidden or _is_unwritable(character) for character in text)
        and all(part.strip(". ") and not _DEVICE.fullmatch(part) for part in parts)
        and not any(folder.endswith((".", " ")) for folder in parts[:-1])
    )


def _is_unwritable(character: str) -> bool:
    """Backslashes, control characters, and bytes of a file name that are not valid Unicode."""
    return character == "\\" or unicodedata.category(character) in ("Cc", "Cs")


def _collisions(ids: Sequence[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(ids):
        groups[id_key(name)].append(index)
    return [group for group in groups.values() if len(group) > 1]
