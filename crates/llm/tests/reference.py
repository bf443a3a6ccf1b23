"""Write reference.json: what Hugging Face transformers answers, in f32, to the engine tests' inputs.

    python crates/llm/tests/reference.py

Needs torch and transformers.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PREFIX = "Films that one person watched:\n- Alien\n- Blade Runner\n- The Terminator\n-"
TITLES = [" Aliens", " The Matrix", " The Sound of Music", " Amélie", " 2001: A Space Odyssey", " Up"]
CHAT = [{"role": "user", "content": "What is the capital of France?"}]
REPLIES = ["The capital of France is Paris.", "Paris", "I like turtles."]
TEXTS = ["Alien. 1979; Horror", "SET OF 3 CAKE TINS", "Crème brûlée torch, refillable"]

TINY = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 1000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"rope_parameters": LLAMA3_ROPE},
    "qwen2": {},
    "qwen3": {"head_dim": 64, "num_attention_heads": 4},
    "smollm3": {"no_rope_layers": [1, 0], "tie_word_embeddings": False, "rope_theta": 2000000.0},
}
TINY_TOKENS = [(7 * n * n + 3 * n + 1) % 64 for n in range(48)]


def logprobs(model: Any, prefix: list[int], text: list[int]) -> list[float]:
    logits = model(torch.tensor([prefix + text[:-1]])).logits[0, -len(text) :]
    return [round(float(x), 4) for x in logits.log_softmax(-1)[range(len(text)), text]]


def tiny_model(family: str, extra: dict[str, Any]) -> dict[str, Any]:
    """Weights come from a formula that the Rust test repeats, so none are stored."""
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **(TINY | extra))).eval()
    tensors = {}
    for name, tensor in model.named_parameters():
        seed = zlib.crc32(name.encode()) % 1000
        waves = torch.sin((torch.arange(tensor.numel(), dtype=torch.float64) + seed) ** 2 * 0.001)
        tensor.copy_((0.2 * waves + ("norm" in name)).reshape(tensor.shape))
        tensors[name] = [seed, list(tensor.shape)]
    expected = logprobs(model, TINY_TOKENS[:32], TINY_TOKENS[32:])
    config = {"model_type": family} | TINY | extra
    return {"config": config, "tensors": tensors, "tokens": TINY_TOKENS, "logprobs": expected}


@torch.no_grad()
def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(LLM)
    model = AutoModelForCausalLM.from_pretrained(LLM, dtype=torch.float32)
    chat = tokenizer.encode(tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False))
    reply = model.generate(torch.tensor([chat]), max_new_tokens=7, do_sample=False)[0, len(chat) :]

    def rated(prefix: list[int], texts: list[str]) -> list[Any]:
        return [[text, round(sum(logprobs(model, prefix, tokenizer.encode(text))), 4)] for text in texts]

    encoder, pieces = AutoModel.from_pretrained(ENCODER), AutoTokenizer.from_pretrained(ENCODER)
    means = [encoder(**pieces(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in TEXTS]
    vectors = [[round(float(x), 3) for x in mean / mean.norm()] for mean in means]
    reference = {
        "scored": [[PREFIX, rated(tokenizer.encode(PREFIX), TITLES)], [CHAT, rated(chat, REPLIES)]],
        "chat_tokens": len(chat),
        "reply": tokenizer.decode(reply),
        "vectors": list(zip(TEXTS, vectors, strict=True)),
        "families": [tiny_model(family, extra) for family, extra in FAMILIES.items()],
    }
    Path(__file__).with_name("reference.json").write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    main()
