"""What Spark, Databricks, Beam, Delta Lake and LeRobot keep among data files, and is no data."""

import re
from contextlib import suppress

from feedline.errors import DataLossError
from feedline.io.files.contents import read_file

_BOOKKEEPING = re.compile(
    r"(?:^|/)(?:_temporary|beam-temp-[^/]*|_delta_log|_change_data|_spark_metadata|_SUCCESS"
    r"|_(?:common_)?metadata|_(?:started|committed)_\w+)(?:/|$)"
)
DELTA_LOG = "_delta_log"
LEROBOT_INFO = "meta/info.json"
_COMMIT = re.compile(r"/(\d{20})\.json$")
_DATABRICKS_PART = re.compile(r"/part-\d+-tid-(\d+)-[^/]*$")
_PARTITION = re.compile(r"(?:/[^/=]+=[^/]*)*/[^/]*$")


def is_bookkeeping(relative_path: str) -> bool:
    return _BOOKKEEPING.search(relative_path) is not None


def without_replaced_parts(paths: list[str]) -> list[str]:
    """Databricks leaves the files of a write that was replaced or never committed."""
    writes: dict[tuple[str, str], list[str]] = {}
    for path in paths:
        if "-tid-" in path and (part := _DATABRICKS_PART.search(path)):
            writes.setdefault((path[: part.start()], part[1]), []).append(path)
    dead: set[str] = set()
    for (folder, write), parts in writes.items():
        import json

        marker = f"{folder}/_committed_{write}"
        try:
            commit = json.loads(read_file(marker))
            dead.update(f"{folder}/{name}" for name in commit["removed"])
            dead.update(set(parts) - {f"{folder}/{name}" for name in commit["added"]})
        except FileNotFoundError:
            with suppress(FileNotFoundError):
                read_file(f"{folder}/_started_{write}")
                dead.update(parts)
        except (ValueError, KeyError, TypeError) as error:
            raise DataLossError(f"{marker} is not a commit: {error}", path=marker) from None
    return [path for path in paths if path not in dead]


def table_folder(path: str) -> str:
    """The folder above a file and its partitions, such as `year=2020`."""
    return _PARTITION.sub("", path)


def delta_files(folder: str, log: list[str]) -> set[str]:
    """The files that a Delta table consists of now. `log` is the files of its log."""
    import json
    from urllib.parse import unquote

    commits = {int(found[1]): path for path in log if (found := _COMMIT.search(path))}
    if sorted(commits) != list(range(len(commits) or 1)):
        raise _unreadable(folder, "its first commits have been cleaned up")
    live: dict[str, object] = {}
    for _, path in sorted(commits.items()):
        try:
            actions = [json.loads(line) for line in read_file(path).splitlines() if line.strip()]
            for action in actions:  # A commit may remove a file and add it again.
                live.pop(action.get("remove", {}).get("path"), None)
            live |= {
                a["add"]["path"]: a["add"].get("deletionVector") for a in actions if "add" in a
            }
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise DataLossError(f"{path} is not a Delta commit: {error}", path=path) from None
    if any(live.values()):
        raise _unreadable(folder, "it deletes single rows of its files")
    if any("://" in name or name.startswith("/") for name in live):
        raise _unreadable(folder, "it has files in other folders")
    return {f"{folder}/{unquote(name)}" for name in live}


def _unreadable(folder: str, cause: str) -> DataLossError:
    return DataLossError(
        f"{folder}/{DELTA_LOG} cannot be followed, as {cause}, and the table's folder holds rows "
        "that were removed: export the table with Spark or the deltalake package",
        path=folder,
    )
