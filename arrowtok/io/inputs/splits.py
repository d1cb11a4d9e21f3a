"""The files of one split of a dataset's folder, as `datasets` resolves them.

`datasets` is run among empty files with the same names, so a remote folder is listed only once.
"""

import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from arrowtok.errors import InputError
from arrowtok.io.filesystem.errors import storage_errors
from arrowtok.io.filesystem.listing import FileEntry
from arrowtok.util.messages import option
from arrowtok.util.startup import unblock_pandas

Splits = dict[str, list[str]]  # the paths of each one's files, within the folder

# These only tell whether to ask `datasets`, which takes a second to import.
_SHARDED = re.compile(r"^data/([^/]*)-\d{5}-of-\d{5}")
_SPLIT_WORD = re.compile(
    r"(?<![^-._ \d/])(train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?|eval(?:uation)?)"
    r"(?=[-._ \d/])"
)
_PARTITION = re.compile(r"(?:^|/)split=([^/]+)/")  # as Spark writes a column of that name
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)
_CONFIGS = re.compile(r"^configs *:", re.MULTILINE)


def select_split(
    folder: FileEntry, files: list[FileEntry], split: str | None, config: str | None
) -> tuple[list[FileEntry], list[FileEntry]]:
    """Returns the files of the chosen split, and the files that are in no split."""
    start = len(folder.child("").location.address)
    by_path = {file.location.address[start:]: file for file in files}
    card = _read_card(folder)
    if config and not card:
        _choose(folder, "config", config, ["default"])
    is_dict = _read_text(folder, "dataset_dict.json")
    if is_dict or (not card and all(map(_PARTITION.search, by_path))):
        splits: Splits = {}
        for path in by_path:
            name = path.partition("/")[0] if is_dict else _PARTITION.findall(path)[0]
            splits.setdefault(name, []).append(path)
    elif card or split or len(set(map(split_words, by_path))) > 1:
        splits = _resolve_splits(folder, by_path, card, config)
    else:
        return files, []
    if not (paths := splits[name := _choose(folder, "split", split, splits)]):
        raise InputError(
            f"{folder} lacks data files of the split {name!r}; fetch them, choose another "
            f"{option('split')} or {option('config')}, or name the files with a glob"
        )
    placed = {path for split_paths in splits.values() for path in split_paths}
    others = [] if card else [file for path, file in by_path.items() if path not in placed]
    # A word in a name may be chance, as in "test-drive.txt", so it alone drops no other file.
    if others and not split and not _SHARDED.match(paths[0]):
        raise InputError(
            f"by its name, {by_path[paths[0]]} is in a split, and {others[0]} is in none; read "
            f"every file with the glob {folder.child('**')}, or the split with "
            f"{option('split', name)}"
        )
    return [by_path[path] for path in paths], others


def refuse_nested_datasets(
    folder: FileEntry, described: list[FileEntry], files: list[FileEntry]
) -> None:
    """Refuses a dataset inside the folder, which would be read with its tests and its samples."""
    for inner in described:
        if _read_card(inner) or _read_text(inner, "dataset_dict.json"):
            start = inner.child("").location.address
            within = [file for file in files if file.location.address.startswith(start)]
            with suppress(InputError):
                if len(select_split(inner, within, None, None)[0]) == len(within):
                    continue
            raise InputError(
                f"{inner} is a dataset with splits or configs of its own; name it apart, or read "
                f"every file with the glob {folder.child('**')}"
            )


def _read_card(folder: FileEntry) -> str:
    """The YAML of a folder's dataset card, or "" unless it declares configs."""
    front = _FRONT_MATTER.match(_read_text(folder, "README.md"))
    cards = _read_text(folder, ".huggingface.yaml"), front[1] if front else ""
    return next(filter(_CONFIGS.search, cards), "")


def split_words(path: str) -> tuple[str, ...]:
    """The words in a path that may name a split. Paths of one split have the same words."""
    return *_SHARDED.findall(path), "", *_SPLIT_WORD.findall(path)


def _read_text(folder: FileEntry, name: str) -> str:
    with storage_errors(f"read {folder.child(name)}"):
        return (folder.child(name).location.content() or b"").decode("utf-8-sig", "replace")


def _choose(folder: FileEntry, name: str, choice: str | None, choices: Collection[str]) -> str:
    """Validates the choice of a split or a config. It may be left out if there is only one."""
    if choice is None and len(choices) == 1:
        return next(iter(choices))
    if choice is None or choice not in choices:
        problem = f"has no {name} {choice!r}" if choice else f"has {len(choices)} {name}s"
        raise InputError(
            f"{folder} {problem}; choose one with {option(name)} from: "
            f"{', '.join(map(repr, choices))}, or read every file with the glob "
            f"{folder.child('**')}"
        )
    return choice


def _resolve_splits(
    folder: FileEntry, paths: Collection[str], card: str, config: str | None
) -> Splits:
    """Asks `datasets` which paths belong to which split."""
    unblock_pandas()
    import yaml

    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        for path in paths:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).touch()
        try:
            from datasets.data_files import get_data_patterns, sanitize_patterns
            from datasets.utils.metadata import MetadataConfigs

            settings: Any = {}
            if card and (configs := MetadataConfigs.from_dataset_card_data(yaml.safe_load(card))):
                names = {str(name): name for name in configs}  # YAML reads 2024 as a number
                default = configs.get_default_config_name()
                choice = config or (None if default is None else str(default))
                settings = configs[names[_choose(folder, "config", choice, names)]]
            base = _check_inside(str(settings.get("data_dir") or ""))
            declared = settings.get("data_files")
            patterns = sanitize_patterns(declared or get_data_patterns(str(root / base)))
            return {
                str(name): _match_patterns(globs, root, base) for name, globs in patterns.items()
            }
        except InputError:
            raise
        except (
            OSError,
            ValueError,
            TypeError,
            AttributeError,
            ImportError,
            yaml.YAMLError,
        ) as error:
            problem = str(error).replace(f"{root}/", "")
            raise InputError(
                f"cannot tell the splits of {folder} ({problem:.300}); name its files with a glob"
            ) from None


def _match_patterns(patterns: list[str], root: Path, base: str) -> list[str]:
    from datasets.data_files import contains_wildcards, resolve_pattern

    found = []
    for pattern in patterns:
        try:
            found += resolve_pattern(_check_inside(pattern), str(root / base))
        except FileNotFoundError:
            if not contains_wildcards(pattern):
                return []  # so that the split is refused, if it is the one to read
    return list(dict.fromkeys(Path(path).relative_to(root).as_posix() for path in found))


def _check_inside(path: str) -> str:
    """Refuses a path that leads out of the folder, as a card may come from anyone."""
    if re.search(r"^[/~]|:|(^|/)\.\.(/|$)", path):
        raise ValueError(f"{path!r} is outside the folder")
    return path
