"""Train SASRec here and in RecTools on one log, and compare time and accuracy.

    cargo build --release
    python benches/sasrec.py EVENTS.csv ITEMS.csv QUERIES.jsonl [--epochs 8 --blocks 1 ...]

The flags are RecTools' settings, in which 0 negatives is a full softmax; ours are the defaults. Events have
an owner and an item as their first columns, and are in order.
 Each query has `items` and a `target`. Needs rectools[torch] 0.19.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from typing import Any

import pandas as pd
from common import command, lines, seconds
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def dataset(pairs: pd.DataFrame) -> Dataset:
    rows = pairs.set_axis(["user_id", "item_id"], axis=1).reset_index(drop=True)
    return Dataset.construct(rows.assign(weight=1.0, datetime=pd.to_datetime(rows.index, unit="s")))


def sessions(histories: list[list[str]]) -> Dataset:
    return dataset(pd.DataFrame([(n, item) for n, history in enumerate(histories) for item in history]))


class Peer:
    def __init__(self, events: str, args: argparse.Namespace) -> None:
        seed_everything(0, verbose=False)
        pairs = pd.read_csv(events, dtype=str).iloc[:, :2]
        self.model = SASRecModel(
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
        self.model.fit(dataset(pairs))
        self.seconds = time.perf_counter() - start

    def recommend(self, asked: Dataset) -> Any:
        users = asked.user_id_map.external_ids
        return self.model.recommend(users, asked, 10, filter_viewed=True, on_unsupported_targets="ignore")

    def rankings(self, histories: list[list[str]]) -> list[list[str]]:
        found = self.recommend(sessions(histories)).groupby("user_id")["item_id"].agg(list).to_dict()
        return [found.get(n, []) for n in range(len(histories))]


def rankings(model: str, histories: list[list[str]]) -> list[list[str]]:
    answers = command("recommend", model, "--input", "-", text=lines([{"items": one} for one in histories]))
    return [[item["id"] for item in json.loads(line)["items"]] for line in answers.splitlines()]


def ndcg(rankings: list[list[str]], targets: list[str]) -> str:
    pairs = zip(rankings, targets, strict=True)
    gains = [1 / math.log2(top.index(target) + 2) if target in top else 0.0 for top, target in pairs]
    return f"{statistics.fmean(gains):.4f} ±{statistics.stdev(gains) / math.sqrt(len(gains)):.4f}"


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    for name in ("events", "items", "queries"):
        made.add_argument(name)
    for name, default in {"epochs": 8, "blocks": 1, "length": 20, "batch": 128, "negatives": 64}.items():
        made.add_argument(f"--{name}", type=int, default=default, help="RecTools' setting")
    return made


def main() -> None:
    args = parser(__doc__).parse_args()
    queries = pd.read_json(args.queries, lines=True, dtype=False)
    histories, targets = list(queries["items"]), list(queries["target"])
    with tempfile.TemporaryDirectory() as model:
        time = seconds(
            command, "train", args.events, "--items", args.items, "--method=sasrec", "--out", model
        )
        print(f"reflectrec: NDCG@10 {ndcg(rankings(model, histories), targets)}, trained in {time:.1f} s")
    peer = Peer(args.events, args)
    print(f"RecTools: NDCG@10 {ndcg(peer.rankings(histories), targets)}, trained in {peer.seconds:.1f} s")


if __name__ == "__main__":
    main()
