"""Train SASRec here and in RecTools on one log, and compare time and accuracy.

    cargo build --release
    python benches/sasrec.py EVENTS.csv ITEMS.csv QUERIES.jsonl --epochs 8 --blocks 2 --length 20 --batch 64

The flags are RecTools' settings; ours are the defaults. Events have an owner and an item as their first
columns, and are in order. Each query has `items` and a `target`. Needs rectools[torch] 0.19.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

BINARY = Path(__file__).parent.parent / "target/release/reflectrec"
Outcome = tuple[float, list[list[str]]]


def dataset(pairs: pd.DataFrame) -> Dataset:
    rows = pairs.set_axis(["user_id", "item_id"], axis=1).reset_index(drop=True)
    return Dataset.construct(rows.assign(weight=1.0, datetime=pd.to_datetime(rows.index, unit="s")))


def peer(args: argparse.Namespace, histories: list[list[str]]) -> Outcome:
    seed_everything(0, verbose=False)
    events = pd.read_csv(args.events, dtype=str).iloc[:, :2]
    model = SASRecModel(
        n_factors=64,
        n_heads=2,
        lr=0.003,
        n_blocks=args.blocks,
        session_max_len=args.length,
        batch_size=args.batch,
        loss="sampled_softmax" if args.negatives else "softmax",
        n_negatives=args.negatives or 1,
        get_trainer_func=lambda: Trainer(
            max_epochs=args.epochs, logger=False, enable_checkpointing=False, enable_progress_bar=False
        ),
    )
    start = time.perf_counter()
    model.fit(dataset(events))
    seconds = time.perf_counter() - start

    asked = pd.DataFrame([(n, item) for n, history in enumerate(histories) for item in history])
    answers = model.recommend(
        asked[0].unique(), dataset(asked), 10, filter_viewed=True, on_unsupported_targets="ignore"
    )
    rankings = answers.groupby("user_id")["item_id"].agg(list).to_dict()
    return seconds, [rankings.get(n, []) for n in range(len(histories))]


def ours(args: argparse.Namespace, histories: list[list[str]]) -> Outcome:
    with tempfile.TemporaryDirectory() as model:
        train = ["train", args.events, "--items", args.items, "--method", "sasrec", "--out", model]
        start = time.perf_counter()
        subprocess.run([BINARY, *train], check=True, capture_output=True)
        seconds = time.perf_counter() - start
        queries = "".join(json.dumps({"items": history}) + "\n" for history in histories)
        lines = subprocess.check_output(
            [BINARY, "recommend", model, "--input", "-"], input=queries, text=True
        )
    return seconds, [[item["id"] for item in json.loads(line)["items"]] for line in lines.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("events", "items", "queries"):
        parser.add_argument(name)
    for name, default in {"epochs": 8, "blocks": 2, "length": 20, "batch": 64, "negatives": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    queries = pd.read_json(args.queries, lines=True, dtype=False)

    for name, side in (("reflectrec", ours), ("RecTools", peer)):
        seconds, rankings = side(args, list(queries["items"]))
        pairs = zip(rankings, queries["target"], strict=True)
        gains = [1 / math.log2(top.index(target) + 2) if target in top else 0.0 for top, target in pairs]
        error = statistics.stdev(gains) / math.sqrt(len(gains))
        print(
            f"{name}: NDCG@10 {statistics.fmean(gains):.4f} ±{error:.4f}, trained in {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
