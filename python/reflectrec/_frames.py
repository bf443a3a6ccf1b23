"""Data frames in and out. The libraries are imported late, as the command and single queries need none."""

import errno
import os
from collections.abc import Callable
from typing import Any

from ._native import Answers

Source = str | tuple[str, bytes]


def library(data: object) -> str:
    names = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in names if name in ("pandas", "polars", "pyarrow")), "")


def is_frame(data: object) -> bool:
    return hasattr(type(data), "columns") or hasattr(type(data), "schema")


def to_arrow(frame: Any) -> Any:
    import pyarrow as pa

    if library(frame) == "polars":
        return frame.lazy().collect().to_arrow()
    if library(frame) != "pandas":
        return pa.table(frame)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = {}
    for name, column in (frame.reset_index(named) if named else frame).items():
        try:
            columns[str(name)] = pa.array(column)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            # A column that mixes numbers and text, as read_csv leaves many.
            columns[str(name)] = pa.array(column.map(str, na_action="ignore"))
    return pa.table(columns)


def from_arrow(table: Any, like: object) -> Any:
    if library(like) == "polars":
        import polars

        return polars.from_arrow(table)
    return table if library(like) == "pyarrow" else table.to_pandas()


def sources(data: Any, name: str) -> list[Source]:
    """A frame goes over as a Parquet file in memory, so it is read exactly as that file would be."""
    if data is None:
        return []
    if isinstance(data, str | os.PathLike):
        path = os.path.expanduser(data)
        if not os.path.exists(path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return [os.path.abspath(path)]
    if isinstance(data, list | tuple):
        return [source for part in data for source in sources(part, name)]
    if not (is_frame(data) or hasattr(data, "__arrow_c_stream__")):
        raise TypeError(f"{name} must be a data frame, a path or a list of those, not {type(data).__name__}")
    import pyarrow as pa
    import pyarrow.parquet

    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(to_arrow(data), file, compression="none", write_statistics=False)
    return [(f"the {name} frame", file.getvalue().to_pybytes())]


def answer_table(answers: Answers, keys: list[Any], typed: Callable[[str], Any]) -> Any:
    """An Arrow table with a row for each item. Its cells never become Python objects."""
    import pyarrow as pa

    positions, ranks, scores = answers.numbers()

    def column(kind: Any, *buffers: bytes) -> Any:
        return pa.Array.from_buffers(kind, len(scores) // 4, [None, *map(pa.py_buffer, buffers)])

    ids, titles, reasons = (column(pa.large_string(), *buffers) for buffers in answers.texts())
    distinct = [] if typed is str else [typed(id) for id in ids.unique().to_pylist()]
    if typed is not str and not any(isinstance(id, str) for id in distinct):
        ids = ids.cast(pa.uint64() if max(distinct, default=0) >= 2**63 else pa.int64())
    columns = {
        "query": pa.array(keys).take(column(pa.int64(), positions)),
        "rank": column(pa.int64(), ranks),
        "id": ids,
        "title": titles,
        "score": column(pa.float32(), scores),
        "reason": reasons,
    }
    return pa.table(columns)
