"""Queries as the JSON that every interface takes."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ._frames import is_frame, library, to_arrow

LISTS = ("items", "candidates", "exclude")
FIELDS = (*LISTS, "user", "filter", "cap", "k")


def id_text(value: object) -> str:
    """A column of whole numbers with gaps holds floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Iterable) else str(value)


_encode = json.JSONEncoder(default=_plain).encode


def to_json(query: Mapping[str, Any]) -> str:
    fields = {name: value for name, value in query.items() if value is not None}
    for name in LISTS:
        if name in fields:
            if isinstance(fields[name], str | bytes) or not isinstance(fields[name], Iterable):
                raise TypeError(f"{name} must be a list of ids, as in [{fields[name]!r}]")
            fields[name] = [item if type(item) is str else id_text(item) for item in fields[name]]
    if "user" in fields:
        fields["user"] = id_text(fields["user"])
    return _encode(fields)


def keyed(queries: Any) -> tuple[list[Any], list[Mapping[str, Any]]]:
    """Each query, and what names it in the result."""
    if is_frame(queries):
        table = to_arrow(queries)
        if not {"items", "user"} & set(table.column_names):
            raise ValueError(
                f"a frame of queries needs a column `items` or `user`, and it has {table.column_names}"
            )
        rows = table.select([name for name in FIELDS if name in table.column_names]).to_pylist()
        for row in rows:
            # Arrow gives every row the keys of all rows.
            for name in {"filter", "cap"} & row.keys():
                row[name] = {key: value for key, value in (row[name] or {}).items() if value is not None}
        return list(queries.index if library(queries) == "pandas" else range(len(rows))), rows
    pairs = list(queries.items() if hasattr(queries, "items") else enumerate(queries))
    return [key for key, _ in pairs], [it if isinstance(it, Mapping) else {"items": it} for _, it in pairs]
