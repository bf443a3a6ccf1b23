"""What a model returns. Each is a plain list or dict that also shows as a table in a notebook."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], caption: str = "") -> str:
    def cells(tag: str, values: Iterable[object]) -> str:
        texts = (f"{value:.3f}" if isinstance(value, float) else str(value) for value in values)
        return "".join(f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>' for text in texts)

    lines = [cells("th", columns), *(cells("td", (row[name] for name in columns)) for row in rows)]
    # The classes keep a notebook from setting two prices as a formula.
    start = f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(caption)}</caption>'
    return start + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


class Recommendation(dict[str, Any]):
    """A dict whose `id`, `title`, `score` and `reason` are attributes too."""

    __slots__ = ()

    @property
    def id(self) -> Any:
        return self["id"]

    @property
    def title(self) -> str:
        return str(self["title"])

    @property
    def score(self) -> float:
        """Comparable within one answer only."""
        return float(self["score"])

    @property
    def reason(self) -> str:
        return str(self["reason"])


class Recommendations(list[Recommendation]):
    """The items of one answer, the best first."""

    mode: str
    hint: str | None
    #: History items that the model does not know, and skipped.
    unknown_items: list[Any]
    #: Why fast mode answered a query for deep mode.
    fallback: str | None

    def _repr_html_(self) -> str:
        notes = {"Hint": self.hint, "Unknown items": self.unknown_items, "Fast mode answered": self.fallback}
        caption = " ".join(f"{name}: {note}" for name, note in notes.items() if note)
        return table(self, ["id", "title", "score", "reason"], caption)


class Lessons(dict[str, Any]):
    """`hints`, `hint_weight`, `profiles` and `descriptions`, as `reflectrec lessons --json` has them."""

    def _repr_html_(self) -> str:
        parts = {
            "hints": ["text", "rewards", "mean_reward"],
            "profiles": ["user", "text"],
            "descriptions": ["item", "text"],
        }
        shown = (
            table(self[name][:30], columns, f"{len(self[name])} {name}")
            for name, columns in parts.items()
            if self[name]
        )
        return "".join(shown) or "No lessons."
