"""What a Parquet file says of itself, and which files of a folder make up a table."""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gpuclust.io.cell_store import clean

_BLANK_KEYS = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def read_parquet(connection: Any, paths: Sequence[Path], **options: Any) -> Any:
    return connection.read_parquet(list(map(_literal, paths)), hive_partitioning=False, **options)


def column_names(connection: Any, path: Path) -> list[str]:
    """From the schema, since DuckDB renames the second of t and T."""
    query = "SELECT name, num_children FROM parquet_schema(?) OFFSET 1"
    names = []
    nested = 0
    for name, children in connection.execute(query, [_literal(path)]).fetchall():
        if not nested:
            names.append(clean(name))
        nested = max(nested - 1, 0) + (children or 0)
    return names


def partition_keys(inside: Path) -> list[tuple[str, str | None]]:
    """Hive's. DuckDB would also take those of the folders above the table's own."""
    pairs = (part.split("=", 1) for part in inside.parent.parts if "=" in part[1:])
    return [(clean(unquote(n)), None if key in _BLANK_KEYS else unquote(key)) for n, key in pairs]


def files_in(folder: Path) -> list[Path]:
    """part.2 comes before part.10."""
    if not (files := list(_walk(folder, [folder]))):
        raise ValueError("this folder holds no .parquet files")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))


def _walk(folder: Path, roots: list[Path]) -> Iterator[Path]:
    """A link to a folder is followed unless it overlaps one of the `roots` that are being read."""
    for path in sorted(folder.iterdir()):
        for pattern, kind in _LOGS.items():
            if path.match(pattern):
                raise ValueError(
                    f"this is {kind} table, whose files also hold deleted and outdated rows; "
                    "export its current rows to Parquet or CSV"
                )
        if path.name.startswith((".", "_")):  # the writer's own notes
            continue
        if path.is_symlink() and (target := path.resolve()).is_dir():
            if any(target.is_relative_to(root) or root.is_relative_to(target) for root in roots):
                continue
            roots.append(target)
        if path.is_dir():
            yield from _walk(path, roots)
        elif path.suffix == ".parquet":
            yield path


def _literal(path: Path) -> str:
    """DuckDB would take a relative path for a URL if it could, and expand wildcards in any."""
    return glob.escape(str(path.absolute()))
