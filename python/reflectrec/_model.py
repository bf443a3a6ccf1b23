"""Training, and the trained model."""

import html
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._calls import Llm, Options, arguments, calling, flags, llm_flag
from ._frames import answer_table, from_arrow
from ._queries import id_text, keyed, to_json
from ._results import Lessons, Recommendation, Recommendations

Mode = Literal["fast", "deep"]
HINTS = "hints.toml"
#: The options of training that deep mode and updates need again.
KEPT = ("llm", "llm_url", "config", "cache_dir")


def _number(text: str) -> int | str:
    """An id that came later, from a file or a query, need not be one."""
    return int(text) if text.removeprefix("-").isdecimal() and str(int(text)) == text else text


class Model:
    """Made by `train` or `load`. It can be pickled, and shared between threads."""

    def __init__(self, native: _native.Model, options: Options, hints: bytes | None = None) -> None:
        facts = json.loads(native.facts())
        self._native, self._hints, self._facts = native, hints, facts
        self._options = {name: options.get(name) for name in KEPT}
        self._item: Callable[[str], Any] = _number if facts["numeric_ids"][0] else str
        self._user: Callable[[str], Any] = _number if facts["numeric_ids"][1] else str
        self.method: str = facts["method"]
        #: What each stage gained on held-out sessions, and what the LLM used.
        self.report: dict[str, Any] = facts["report"]

    def recommend(
        self,
        items: Iterable[Any] | None = None,
        k: int = 10,
        *,
        user: Any = None,
        candidates: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        filter: Options | None = None,
        cap: Options | None = None,
        mode: Mode | None = None,
    ) -> Recommendations:
        """What comes next after `items`, a history with the oldest first.

        `user` adds that user's profile, and stands for their stored history where there are no items.
        `candidates` are ranked in place of the catalogue. `filter` gives attributes their allowed values,
        and `cap` the most results that may share a value. In deep mode the LLM reranks the top.
        """
        query = to_json(
            {
                "items": items,
                "k": k,
                "user": user,
                "candidates": candidates,
                "exclude": exclude,
                "filter": filter,
                "cap": cap,
            }
        )
        if mode in (None, "fast") and self._facts["mode"] == "fast":
            found, deep, hint, unknown, fallback = self._native.fast(query)
        else:
            found, deep, hint, unknown, fallback = self._many([query], mode, progress=True).first()
        typed = self._item
        answer = Recommendations(
            [
                Recommendation(id=typed(id), title=title, score=score, reason=why)
                for id, title, score, why in found
            ]
        )
        answer.mode, answer.hint, answer.fallback = "deep" if deep else "fast", hint, fallback
        answer.unknown_items = [typed(id) for id in unknown]
        return answer

    def recommend_many(
        self, queries: Any, k: int = 10, *, mode: Mode | None = None, progress: bool = True, **fields: Any
    ) -> Any:
        """A frame of `query`, `rank`, `id`, `title`, `score` and `reason`, worked out on all cores.

        `queries` is a list, dict or Series of histories or of query dicts, or a frame with a query's fields
        as columns. `query` is the position, key or index. `fields` hold for queries that lack them. Polars
        and Arrow frames get their own kind back, and all else gets pandas.
        """
        keys, asked = keyed(queries)
        given = ({name: value for name, value in query.items() if value is not None} for query in asked)
        answers = self._many([to_json({"k": k, **fields, **query}) for query in given], mode, progress)
        return from_arrow(answer_table(answers, keys, self._item), like=queries)

    def _many(self, queries: list[str], mode: Mode | None, progress: bool) -> _native.Answers:
        if mode not in (None, "fast", "deep"):
            raise ValueError(f'mode is "fast" or "deep", not {mode!r}')
        judge = flags(self._options) if (mode or self._facts["mode"]) == "deep" else None
        with calling(progress) as bars:
            answers = self._native.many(queries, judge, bars)
        if causes := answers.fallbacks():
            warnings.warn(
                f"fast mode answered {len(causes)} of {len(queries)} queries, as {causes[0]}", stacklevel=3
            )
        return answers

    def lessons(self, *, user: Any = None, item: Any = None) -> Lessons:
        """The hints, with one user's profile or one item's description, or else all that were rewritten."""
        user, item = (None if id is None else id_text(id) for id in (user, item))
        lessons = Lessons(json.loads(self._native.lessons(user, item)))
        for name, field, typed in (("profiles", "user", self._user), ("descriptions", "item", self._item)):
            for entry in lessons[name]:
                entry[field] = typed(entry[field])
        return lessons

    def update(
        self, events: Any = None, items: Any = None, *, progress: bool = True, **options: Any
    ) -> "Model":
        """Folds in new events and items, and returns this model. If it fails, the model is as it was."""
        with tempfile.TemporaryDirectory() as folder, calling(progress) as bars:
            self.save(folder)
            native = _native.Model.update(
                folder, arguments(events, items, None, self._options | options), bars
            )
        self.__dict__.update(Model(native, self._options, self._hints).__dict__)
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model folder that the command line and `reflectrec serve` read."""
        folder = Path(folder).expanduser()
        _native.Model.check_destination(folder)
        if self._hints is not None and not (folder / HINTS).exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / HINTS).write_bytes(self._hints)
        self._native.save(folder)

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return _unpickle, (files, self._options)

    def __repr__(self) -> str:
        return f"<reflectrec.Model: {self.method}, {self._facts['items']} items>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}\n\n{html.escape(self._native.summary())}</pre>"


def _unpickle(files: dict[str, bytes], options: Options) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        return load(folder, **options)


def train(
    events: Any,
    items: Any = None,
    *,
    method: str = "auto",
    llm: Llm = ...,
    settings: Options | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Trains on an event log. `events` and `items` are data frames, paths, or lists of those.

    `llm` is a Hugging Face name, a folder, "openai:NAME", or None for no LLM; left out, it is the command's
    default. `settings` holds the tables of the settings file. `options` are the flags of `reflectrec train`,
    such as preset="quick", seed=1, sessions="30m" or item_column="sku". The flag --events is `event_types`.
    """
    options |= {"llm": llm_flag(llm)}
    with calling(progress) as bars:
        native = _native.Model.train(arguments(events, items, settings, options | {"method": method}), bars)
    # A model whose items have no titles leaves the LLM out.
    return Model(native, options | {"llm": json.loads(native.facts())["llm"]})


def load(
    folder: str | os.PathLike[str],
    *,
    llm: str | os.PathLike[str] | None = None,
    llm_url: str | None = None,
    config: str | os.PathLike[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Model:
    """Opens a model folder. The options are for deep mode and updates, which default to the model's LLM."""
    folder = Path(folder).expanduser()
    native, hints = _native.Model.load(folder), folder / HINTS
    options = {"llm": llm, "llm_url": llm_url, "config": config, "cache_dir": cache_dir}
    return Model(native, options, hints.read_bytes() if hints.is_file() else None)
