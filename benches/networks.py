"""Time an epoch of GRU4Rec, NARM and SR-GNN here and in RecBole, on one log.

    cargo build --release
    python benches/networks.py EVENTS.csv

Events have an owner and an item as their first columns, and are in order. RecBole has its defaults, and only
its pass over the examples is timed. Ours reads histories of the same length, and is timed as a whole `train`
command with one epoch, which goes over the log twice. Needs recbole 1.2.1.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import BINARY
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model


def peer(name: str) -> float:
    columns = {"inter": ["user_id", "item_id", "timestamp"]}
    settings = {"data_path": ".", "train_neg_sample_args": None, "use_gpu": False, "load_col": columns}
    config = Config(model=name, dataset="log", config_dict=settings)
    examples = data_preparation(config, create_dataset(config))[0]
    trainer = Trainer(config, get_model(name)(config, examples.dataset))
    start = time.perf_counter()
    trainer._train_epoch(examples, 0)
    return time.perf_counter() - start


def ours(name: str, events: Path) -> float:
    Path("settings.toml").write_text("[neural]\nepochs = 1\nlength = 50\n")
    flags = ["--method", name.lower(), "--config", "settings.toml", "--out", name]
    start = time.perf_counter()
    subprocess.run([BINARY, "train", events, *flags], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    events = Path(sys.argv.pop(1)).resolve()
    rows = pd.read_csv(events, dtype=str).iloc[:, :2].set_axis(["user_id:token", "item_id:token"], axis=1)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("log").mkdir()
        rows.to_csv("log/log.inter", sep="\t", index_label="timestamp:float")
        for name in ("GRU4Rec", "NARM", "SRGNN"):
            here, there = ours(name, events), peer(name)
            print(f"{name}: {here:.1f} s, RecBole {there:.1f} s, {there / here:.1f} times", flush=True)


if __name__ == "__main__":
    main()
