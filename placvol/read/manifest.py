"""A table that lists files: `image`, and optionally `id` and `subject`."""

from pathlib import Path

from placvol.errors import PlacvolError
from placvol.read.ids import Entry, absolute, id_key, is_safe_id

TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".sav", ".zsav", ".dta")


def read_manifest(path: Path) -> list[Entry]:
    from placvol.tables.read import read_table  # pandas is slow to import

    entries = []
    rows_by_id: dict[str, object] = {}
    for number, row in read_table(path, required=["image"]).to_dict("index").items():
        where, given_id = f"{path}, row {number}", row.get("id", "")
        if not row["image"] or "\0" in row["image"]:
            raise PlacvolError(f"{where}: `image` is not a path. Fill it in, or delete the row.")
        if given_id and not is_safe_id(given_id):
            raise PlacvolError(
                f"{where}: the id {given_id!r} cannot name a file in the output folder. "
                "Use one without `..`, `:`, a backslash or a slash at either end, and that Windows allows as a name."
            )
        if given_id and (first := rows_by_id.setdefault(id_key(given_id), number)) != number:
            raise PlacvolError(
                f"{where}: the id {given_id!r} is also in row {first}. Give each scan its own id, "
                "and put the woman's in a `subject` column."
            )
        image = path.parent / row["image"].replace("\\", "/")  # the table may come from Windows
        if image.is_relative_to(path.parent) and ".." not in image.parts:
            depth = len(image.relative_to(path.parent).parts)
        else:
            image, depth = absolute(image), 1
        entries.append(Entry(image, depth, given_id, row.get("subject", "")))
    return entries
