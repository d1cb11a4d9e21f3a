"""Finds the files of the flat formats by their names: the ids, and the index beside them."""

from dataclasses import replace

from arrowtok.io.filesystem.errors import quoted, storage_errors
from arrowtok.io.filesystem.listing import natural_order
from arrowtok.io.filesystem.location import Location
from arrowtok.io.formats import FLAT_FORMATS, FORMATS, TABLE_FORMATS, detect_by_name

_TABLE_SUFFIXES = tuple(format.writes[0] for format in TABLE_FORMATS.values())


def find_flat_files(path: Location) -> list[Location]:
    """Returns the flat files of ids that a file, a prefix or a folder stands for, if any."""
    with storage_errors(f"read {quoted(path)}"):
        if (kind := path.info().kind) == "folder":
            names = [name for name, info in path.children().items() if info.kind == "file"]
            if any(name.endswith(_TABLE_SUFFIXES) for name in names):
                return []  # a .bin file among tables is more likely a model's than one of ids
            files = (_find_ids_file(path / name) for name in names if name[0] not in "._")
            return sorted(set(filter(None, files)), key=lambda file: natural_order(file.name))
        if kind == "file":
            file = _find_ids_file(path)
            return [file] if file and not _is_parquet(path) else []
        suffixes = dict.fromkeys(format.writes[0] for format in FLAT_FORMATS.values())
        prefixed = (replace(path, address=path.address + suffix) for suffix in suffixes)
        return [file for file in prefixed if file.info().kind == "file"][:1]


def detect_flat_format(file: Location) -> str:
    """Returns a flat file's format, by its suffix or, where formats share that, by its index."""
    names = [name for name, format in FLAT_FORMATS.items() if file.name.endswith(format.writes[0])]
    indexed = (name for name in names[:-1] if sibling(file, FORMATS[name].writes[1]).exists())
    return next(indexed, names[-1])


def sibling(file: Location, suffix: str) -> Location:
    """Returns the file with this suffix that belongs to a file of ids, such as its index."""
    return replace(file, address=file.address.rpartition(".")[0] + suffix)


def _find_ids_file(file: Location) -> Location | None:
    """Returns the file of ids that `file` is or belongs to. An index implies it even if missing."""
    pairs = ((suffix, format) for format in FLAT_FORMATS.values() for suffix in format.writes)
    for suffix, format in sorted(pairs, key=lambda pair: -len(pair[0])):
        if file.name.endswith(suffix):
            ids = replace(file, address=file.address.removesuffix(suffix) + format.writes[0])
            is_certain = suffix in format.writes[:2] and not detect_by_name(file.name)
            return ids if is_certain or ids.exists() else None
    return None


def _is_parquet(location: Location) -> bool:
    with location.open() as file:
        return file.size() > 8 and file.read_at(4, 0) == file.read_at(4, file.size() - 4) == b"PAR1"
