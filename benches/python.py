"""Time one query from Python, from Rust and from RecTools' SASRec.

    cargo build --release --example latency && pip install .
    python benches/python.py MODEL EVENTS.csv QUERIES.jsonl

Events have an owner and an item as their first columns, and are in order. RecTools trains for a few steps
only, since its weights do not change its speed. Needs rectools[torch] 0.19.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import reflectrec
from pytorch_lightning import Trainer
from rectools.models import SASRecModel
from sasrec import dataset

EXAMPLE = Path(__file__).parent.parent / "target/release/examples/latency"
ROUNDS = 7


def microseconds(ask: Callable[[list[str]], object], histories: list[list[str]]) -> float:
    start = time.perf_counter()
    for history in histories:
        ask(history)
    return 1e6 * (time.perf_counter() - start) / len(histories)


def peer(events: str) -> Callable[[list[str]], object]:
    trainer = Trainer(max_steps=3, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    model = SASRecModel(
        n_factors=64, n_heads=2, n_blocks=1, session_max_len=20, get_trainer_func=lambda: trainer
    )
    model.fit(dataset(pd.read_csv(events, dtype=str).iloc[:, :2]))

    def ask(history: list[str]) -> object:
        asked = dataset(pd.DataFrame({"user": 0, "item": history}))
        return model.recommend([0], asked, 10, filter_viewed=True, on_unsupported_targets="ignore")

    return ask


def main() -> None:
    folder, events, queries = sys.argv[1:]
    histories = [json.loads(line)["items"] for line in Path(queries).read_text().splitlines()]
    model, rectools = reflectrec.load(folder), peer(events)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("\n".join(json.dumps({"items": history}) for history in histories))
        file.flush()
        rounds = [
            (
                float(subprocess.check_output([EXAMPLE, folder, file.name])),
                microseconds(model.recommend, histories),
                microseconds(rectools, histories[:100]),
            )
            for _ in range(ROUNDS)
        ]
    rust, python, other = map(statistics.median, zip(*rounds, strict=True))
    print(f"Rust {rust:.0f} µs, Python {python:.0f} µs, RecTools {other:.0f} µs: {other / python:.1f} times")


if __name__ == "__main__":
    main()
