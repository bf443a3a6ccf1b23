"""The embedded models against llama.cpp, PyTorch and sentence-transformers. peers.py runs these.

The sides take turns, so a slow moment of the machine falls on both. No side's loading is timed.
"""

import ctypes
import json
import os
import random
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import correlation, median
from typing import Any

import llama_cpp
import numpy as np
import torch
from common import ROOT, command, row, seconds, serving
from sentence_transformers import SentenceTransformer
from serve import connect, receive, request
from transformers import AutoModelForCausalLM, AutoTokenizer

LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 5
tokenizer = cache(partial(AutoTokenizer.from_pretrained, LLM))


class Ours:
    def __init__(self, name: str) -> None:
        line = [str(ROOT / "target/release/examples/ask"), name]
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def score(self, prefix: str, texts: list[str]) -> Any:
        branches = [{"context": "", "text": text} for text in texts]
        return self.ask({"prefix": prefix, "continuations": branches, "max_tokens": 64})

    def write(self, questions: list[str], tokens: int) -> Any:
        return self.ask([{"prompt": chat(question), "max_tokens": tokens} for question in questions])


class Llama:
    """llama.cpp at Q8_0, with or without its flash attention, whichever is faster at the job."""

    def __init__(self) -> None:
        path, threads = ROOT / "target/benches/q8_0.gguf", len(os.sched_getaffinity(0))
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            whole, params = path.with_stem("f16"), llama_cpp.llama_model_quantize_default_params()
            subprocess.run([sys.executable, ROOT / "crates/cli/tests/to_gguf.py", LLM, whole], check=True)
            params.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0
            llama_cpp.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(params))
        load = partial(llama_cpp.Llama, str(path), n_ctx=2048, n_threads=threads, n_threads_batch=threads)
        self.models = [load(flash_attn=flash, verbose=False) for flash in (False, True)]

    def times(self, prompt: list[int], written: int) -> tuple[float, float]:
        """The seconds to read, and to write greedily."""

        def write(model: Any) -> None:
            for _ in range(written - 1):
                logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
                model.eval([int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())])

        for model in self.models:
            model.reset()
        return min(((seconds(model.eval, prompt), seconds(write, model)) for model in self.models), key=sum)


def chat(question: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": question}]


def chat_tokens(question: str) -> list[int]:
    return list(tokenizer().apply_chat_template(chat(question), add_generation_prompt=True)["input_ids"])


def listing(titles: list[str]) -> str:
    return "".join(f"\n- {title}" for title in titles)


def reading(titles: list[str]) -> None:
    draw, ours, llama = random.Random(0), Ours(LLM), Llama()
    model = AutoModelForCausalLM.from_pretrained(LLM, dtype=torch.float32)

    @torch.inference_mode()
    def exact(prefix: str, text: str) -> float:
        tokens = tokenizer().encode(text, add_special_tokens=False)
        ids = torch.tensor([tokenizer().encode(prefix) + tokens[:-1]])
        logits = model(ids, logits_to_keep=len(tokens), use_cache=False).logits[0]
        return float(logits.log_softmax(-1)[range(len(tokens)), tokens].sum())

    for length in (8, 25, 70):
        turns = []
        for n in range(ROUNDS + 1):
            # A new first token, so that the engine cannot reuse the last prompt.
            prefix = f"{n} Things that one person chose:{listing(draw.sample(titles, length))}\n-"
            tokens = tokenizer().encode(prefix)
            times = ours.score(prefix, [" The"])["seconds"], seconds(exact, prefix, " The")
            turns.append([len(tokens), *(t / len(tokens) for t in (*times, llama.times(tokens, 1)[0]))])
        size, own, *others = map(median, zip(*turns[1:], strict=True))
        best, peer = min(zip(others, ("PyTorch f32", "llama.cpp"), strict=True))
        row(f"reading a prompt of {size:.0f} tokens", own, peer, best, tokens=True)

    found, expected = [], []
    for _ in range(4):
        prefix = f"Things that one person chose:{listing(draw.sample(titles, 5))}\n-"
        texts = [f" {title}" for title in draw.sample(titles, 20)]
        found += [answer["logprob"] for answer in ours.score(prefix, texts)["answers"]]
        expected += [exact(prefix, text) for text in texts]
    print(f"Titles' log-likelihoods correlate {correlation(found, expected):.4f} with f32", file=sys.stderr)


def writing(titles: list[str]) -> None:
    draw, ours, llama = random.Random(1), Ours(LLM), Llama()
    turns = []
    for _ in range(2):
        questions = [
            f"A person chose:{listing(draw.sample(titles, 10))}\n\nA recommender then offered:"
            f"{listing(draw.sample(titles, 10))}\n\n"
            "The person chose none of these. What mistakes might it have made?"
            for _ in range(8)
        ]
        ours.write(["Hello"], 1)
        read = ours.write(questions, 1)["seconds"]
        ours.write(["Hello"], 1)
        whole = ours.write(questions, 100)
        lengths = [answer["tokens"] for answer in whole["answers"]]
        others = map(llama.times, map(chat_tokens, questions), lengths)
        turns.append([sum(lengths) - 8, read, whole["seconds"], *map(sum, zip(*others, strict=True))])
    tokens, read, whole, their_read, their_write = map(sum, zip(*turns, strict=True))
    peer = "llama.cpp, one at a time"
    row("writing 8 reflections", (whole - read) / tokens, peer, their_write / tokens, tokens=True)
    row("the same, with their prompts", whole / len(turns), peer, (their_read + their_write) / len(turns))


def ranking(events: str, items: str, titles: dict[str, str], histories: list[list[str]]) -> None:
    """Through `serve`. An item's likelihood with no history is worked out when the item is first judged."""
    draw, llama, turns = random.Random(2), Llama(), []
    with tempfile.TemporaryDirectory() as folder:
        model, training = Path(folder) / "model", "--method re2llm --encoder none --max-llm-tokens 20000"
        command("train", events, "--items", items, "--out", model, *training.split())
        with serving(model, "--deadline", "1m") as (port, _), connect(port) as connection:

            def rank(history: list[str], candidates: list[str]) -> None:
                connection.sendall(request({"items": history, "candidates": candidates}))
                assert json.loads(receive(connection))["mode"] == "deep"

            for n in range(ROUNDS + 1):
                candidates, history = draw.sample(sorted(titles), 50), histories[2 * n + 1]
                first, later = (seconds(rank, one, candidates) for one in histories[2 * n : 2 * n + 2])
                question = (
                    f"A person chose, in order:{listing([titles[item] for item in history[-10:]])}\n\n"
                    f"Candidates:{listing([titles[item] for item in candidates])}\n\n"
                    "List the 10 candidates that this person is most likely to choose next."
                )
                prompt = chat_tokens(question)
                turns.append([len(prompt), first, later, sum(llama.times(prompt, 160))])
    size, first, later, theirs = map(median, zip(*turns[1:], strict=True))
    row("ranking 50 candidates", later, f"llama.cpp, {size:.0f} tokens in and 160 out", theirs)
    row("the same, if none was ever judged", first, "the same", theirs)


def embedding(titles: list[str]) -> None:
    ours, peer = Ours(ENCODER), SentenceTransformer(ENCODER, device="cpu")
    some = titles[:2000]
    size = min((32, 128, 512), key=lambda size: seconds(partial(peer.encode, some, batch_size=size)))
    turns = [(ours.ask(titles), seconds(partial(peer.encode, titles, batch_size=size))) for _ in range(3)]
    own, theirs = median(turn[0]["seconds"] for turn in turns), median(turn[1] for turn in turns)
    row(f"embedding {len(titles):,} titles", own, "sentence-transformers", theirs)
    cosines = (np.array(turns[0][0]["answers"]) * peer.encode(titles[:200])).sum(axis=1)
    print(f"The vectors' least cosine with f32 is {cosines.min():.4f}", file=sys.stderr)
