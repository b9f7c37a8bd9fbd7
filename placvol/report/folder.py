"""Which files of a folder an analysis wrote, so that none outlives it and no input is lost."""

import re
from collections.abc import Sequence
from pathlib import Path

from placvol.errors import PlacvolError
from placvol.files import write_text

LISTING = ".analysis-files"
_OUR_NAME = re.compile(r"(figures/)?\w+\.\w+")


def clear_analysis(folder: Path, keep: Sequence[Path] = ()) -> None:
    """Delete the files that an analysis wrote in `folder`, other than those in `keep`."""
    # results.json is written last and deleted first, so it is there only when the rest is.
    for name in reversed(_listed(folder)):
        if _OUR_NAME.fullmatch(name) and not _is_among(folder / name, keep):
            (folder / name).unlink(missing_ok=True)
    if (folder / LISTING).is_file():
        (folder / LISTING).unlink()


def claim(folder: Path, names: Sequence[str], inputs: Sequence[Path]) -> None:
    """Make way for these files. They are listed first, so that an interrupted analysis is cleared too."""
    for name in names:
        if _is_among(folder / name, inputs):
            raise PlacvolError(
                f"{folder / name} is an input, and the analysis writes a file of that name. "
                "Rename it, or choose another output folder."
            )
    ours = _listed(folder)
    if taken := [name for name in names if name not in ours and (folder / name).exists()]:
        raise PlacvolError(
            f"{folder / taken[0]} is not from an analysis in this folder, and would be overwritten. "
            "Move it, or choose another output folder."
        )
    clear_analysis(folder, keep=inputs)
    write_text(folder / LISTING, "\n".join(names) + "\n")


def _listed(folder: Path) -> list[str]:
    return (folder / LISTING).read_text(encoding="utf-8").splitlines() if (folder / LISTING).is_file() else []


def _is_among(path: Path, files: Sequence[Path]) -> bool:
    return path.exists() and any(file.exists() and path.samefile(file) for file in files)
