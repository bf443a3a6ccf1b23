"""Train and query at a log's own size and at ten times its events and items.

    cargo build --release --bins --examples
    python benches/scale.py EVENTS.csv ITEMS.csv QUERIES.jsonl [TRAIN FLAGS...]

The large log is ten shops, each with a copy of the catalogue and of the users. A shop's titles have a word
of their own, and a tenth of its events are of another shop's copy of the item. Needs Linux and pandas.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from common import BINARY, command, latency, lines, seconds

SHOPS = "Classic Deluxe Import Budget Vintage Modern Junior Travel Limited Complete".split()


def write(folder: Path, shops: int) -> None:
    events, items = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in sys.argv[1:3])
    histories = pd.read_json(sys.argv[3], lines=True, dtype=False)["items"]
    (owner, item), rng = events.columns[:2], np.random.default_rng(0)
    logs, catalogues = [], []
    for shop in range(shops):
        source = np.where(rng.random(len(events)) < 0.1, rng.integers(shops, size=len(events)), shop)
        ids = {owner: events[owner] + f"-{shop}", item: events[item] + "-" + source.astype(str)}
        logs.append(events.assign(**ids))
        titles = items["title"] + f" {SHOPS[shop]}"
        catalogues.append(items.assign(item_id=items["item_id"] + f"-{shop}", title=titles))
    pd.concat(logs).to_csv(folder / "events.csv", index=False)
    pd.concat(catalogues).to_csv(folder / "items.csv", index=False)
    queries = [{"items": [f"{one}-{n % shops}" for one in history]} for n, history in enumerate(histories)]
    (folder / "queries.jsonl").write_text(lines(queries))
    print(f"{shops * len(events):,} events and {shops * len(items):,} items", file=sys.stderr)


def measure(folder: Path) -> dict[str, float]:
    model, start = folder / "model", time.perf_counter()
    files = [folder / "events.csv", "--items", folder / "items.csv", "--out", model, "--cache-dir", folder]
    training = subprocess.Popen([BINARY, "train", *map(str, files), *sys.argv[4:]], stdout=sys.stderr)
    _, status, usage = os.wait4(training.pid, 0)
    if status:
        sys.exit("training failed")
    return {
        "training, s": time.perf_counter() - start,
        "its memory, MB": usage.ru_maxrss / 1024,
        "a query, µs": 1e6 * median(latency(model, folder / "queries.jsonl") for _ in range(5)),
        "a query from process start, ms": 1000
        * median(seconds(command, "recommend", model) for _ in range(5)),
    }


def main() -> None:
    figures = []
    for shops in (1, len(SHOPS)):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), shops)
            figures.append(measure(Path(folder)))
    for name, small in figures[0].items():
        print(f"| {name} | {small:,.0f} | {figures[1][name]:,.0f} | {figures[1][name] / small:.1f} |")


if __name__ == "__main__":
    main()
