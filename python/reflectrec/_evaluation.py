"""Compares methods on held-out events."""

import html
import io
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._calls import Llm, Options, arguments, calling, llm_flag
from ._frames import is_frame, to_arrow
from ._queries import id_text, keyed, to_json


class Evaluation:
    """It prints as the command's tables, and a notebook shows the whole report."""

    def __init__(self, native: _native.Results) -> None:
        self._native = native

    @property
    def table(self) -> Any:
        """A pandas frame with a row for each method."""
        import pandas

        return pandas.read_csv(io.StringIO(self._native.render("csv")), index_col="method")

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self._native.render("json")))

    def save(self, path: str | os.PathLike[str]) -> None:
        """The ending decides the format: .html, .json, .csv or .md."""
        self._native.save(Path(path).expanduser())

    def __repr__(self) -> str:
        return self._native.render("text")

    def _repr_html_(self) -> str:
        page = html.escape(self._native.render("html"))
        return f'<iframe sandbox srcdoc="{page}" style="border: 0; height: 48rem; width: 100%"></iframe>'


def evaluate(
    events: Any,
    items: Any = None,
    *,
    methods: Sequence[str] = ("auto",),
    test: Any = None,
    llm: Llm = ...,
    settings: Options | None = None,
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Trains each method on the same events, and tests it on the same queries.

    `test` is a file, a frame or a list of queries that each have a `target`; with none, the log is split.
    `options` are the flags of `reflectrec evaluate`, such as split="ratio", k=[5, 20], seeds=3 or tune=20.
    """
    report = options.pop("report", None)
    with tempfile.TemporaryDirectory() as folder, calling(progress) as bars:
        if test is not None and not isinstance(test, str | os.PathLike):
            queries = keyed(test)[1]
            rows = to_arrow(test).to_pylist() if is_frame(test) else queries
            targets = (None if row.get("target") is None else id_text(row["target"]) for row in rows)
            lines = (
                to_json({**query, "target": target}) for query, target in zip(queries, targets, strict=True)
            )
            test = Path(folder, "test.jsonl")
            test.write_text("\n".join(lines))
        options |= {"methods": methods, "test": test, "llm": llm_flag(llm)}
        evaluation = Evaluation(_native.Results.evaluate(arguments(events, items, settings, options), bars))
    if report is not None:
        evaluation.save(report)
    return evaluation
