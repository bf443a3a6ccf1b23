"""Time reflectrec beside the best peer at each job, and print the table of docs/benchmarks.md.

    cargo build --release --bins --examples
    pip install . -r benches/requirements.txt
    python benches/peers.py EVENTS.csv ITEMS.csv QUERIES.jsonl [--only reading,writing]

The files are as for sasrec.py, and items have `item_id` and `title`. All of it takes about 25 minutes.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import engine
import pandas as pd
import queries
import sasrec
from common import HEADING, command, lines, row, seconds

JOBS = "reading,writing,ranking,embedding,training,querying"


def train(args: argparse.Namespace, preset: str, folder: str) -> float:
    """Into `folder`/model, with an empty cache."""
    files = args.events, "--items", args.items, "--out", f"{folder}/model", "--cache-dir", folder
    return seconds(command, "train", *files, "--preset", preset)


def training(args: argparse.Namespace, histories: list[list[str]], targets: list[str], folder: str) -> None:
    peer = sasrec.Peer(args.events, args)
    name = f"RecTools' SASRec, to {sasrec.ndcg(peer.rankings(histories), targets)}"
    for preset in ("quick", "full"):
        time = train(args, preset, f"{folder}/{preset}")
        score = sasrec.ndcg(sasrec.rankings(f"{folder}/{preset}/model", histories), targets)
        row(f"training with `--preset {preset}`, to NDCG@10 {score}", time, name, peer.seconds)


def querying(args: argparse.Namespace, histories: list[list[str]], folder: str) -> None:
    model = args.model or f"{folder}/full/model"
    if not args.model and not Path(model).exists():
        train(args, "full", f"{folder}/full")
    # The peer's weights do not change its speed.
    peer = sasrec.Peer(args.events, argparse.Namespace(**vars(args) | {"epochs": 0}))
    path = Path(folder, "queries.jsonl")
    path.write_text(lines([{"items": history} for history in histories]))
    queries.batch(model, path, peer, histories)
    queries.single(model, path, peer, histories)


def main() -> None:
    parser = sasrec.parser(__doc__)
    parser.add_argument("--only", default=JOBS, help=f"some of {JOBS}")
    parser.add_argument("--titles", help="another catalogue to embed")
    parser.add_argument("--model", help="a model of these files to query, in place of training one")
    args = parser.parse_args()
    items, others = (
        pd.read_csv(path, dtype=str, keep_default_na=False)
        for path in (args.items, args.titles or args.items)
    )
    titles = dict(zip(items["item_id"], items["title"], strict=True))
    tests = pd.read_json(args.queries, lines=True, dtype=False)
    histories = list(tests["items"])
    scratch = tempfile.TemporaryDirectory()
    folder = scratch.name
    jobs: dict[str, Callable[[], None]] = {
        "reading": lambda: engine.reading(list(titles.values())),
        "writing": lambda: engine.writing(list(titles.values())),
        "ranking": lambda: engine.ranking(args.events, args.items, titles, histories),
        "embedding": lambda: engine.embedding(list(others["title"])),
        "training": lambda: training(args, histories, list(tests["target"]), folder),
        "querying": lambda: querying(args, histories, folder),
    }
    print(HEADING)
    with scratch:
        for job in args.only.split(","):
            jobs[job]()


if __name__ == "__main__":
    main()
