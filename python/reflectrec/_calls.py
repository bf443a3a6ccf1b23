"""Turns Python's arguments into the command line's, and shows a call's progress."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import EllipsisType
from typing import Any

from ._frames import Source, sources

Arguments = tuple[list[str], list[Source], list[Source], str]
Options = Mapping[str, Any]
Llm = str | os.PathLike[str] | EllipsisType | None


def llm_flag(llm: Llm) -> object:
    """With no flag, the preset decides."""
    return None if llm is ... else llm or "none"


def flags(options: Options) -> list[str]:
    def text(value: object) -> str:
        if isinstance(value, Mapping):
            return ",".join(f"{key}={weight}" for key, weight in value.items())
        return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)

    names = {"k": "-k", "event_types": "--events"}
    given = ((name, value) for name, value in options.items() if value is not None)
    return [f"{names.get(name) or '--' + name.replace('_', '-')}={text(value)}" for name, value in given]


def arguments(events: Any, items: Any, settings: Options | None, options: Options) -> Arguments:
    return flags(options), sources(events, "events"), sources(items, "items"), json.dumps(settings or {})


class Bars:
    def __init__(self) -> None:
        self.bar: Any = None

    def begin(self, label: str, total: int, unit: str) -> None:
        from tqdm import tqdm

        self.close()
        shape = None if total else "{desc}: {elapsed}"
        self.bar = tqdm(desc=label, total=total, unit=f" {unit}", bar_format=shape, delay=0.3, miniters=0)

    def reach(self, done: int) -> None:
        if self.bar is not None:
            self.bar.update(done - self.bar.n)

    def note(self, text: str, *_: object) -> None:
        self.close()
        print(in_python_terms(text), file=sys.stderr)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None


def in_python_terms(message: str) -> str:
    """--item-column is item_column here."""
    message = message.replace("--events", "event_types")
    return re.sub(r"(?<![\w-])--([a-z]+(?:-[a-z]+)*)", lambda flag: flag[1].replace("-", "_"), message)


@contextmanager
def calling(progress: bool) -> Iterator[Bars | None]:
    bars = Bars()
    try:
        yield bars if progress else None
    except (ValueError, OSError) as error:
        raise type(error)(in_python_terms(str(error))) from None
    finally:
        bars.close()
