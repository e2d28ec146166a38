"""Tiny models with random weights, as transformers saves them, and what it computes with them.

tools/with-pytorch tools/python/huggingface_fixtures.py writes tests/fixtures/huggingface again.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from program import ROOT
from tokenizers import Tokenizer

FOLDER = ROOT / "tests/fixtures/huggingface"
TOKENIZER = Tokenizer.from_file(str(ROOT / "tests/fixtures/tokenizer/tokenizer.json"))
TEXT = "The ranks add their sums in one tree, and so the result is the same on any cluster. " * 2
PROMPT, LENGTH, DRAWN = "The ranks add", 32, 12


def tiny_models() -> dict[str, Any]:
    """Each differs from the defaults wherever an option changes what it computes."""
    tokens = {"vocab_size": TOKENIZER.get_vocab_size(), "bos_token_id": None, "eos_token_id": None}
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    llama = sizes | tokens | {"num_attention_heads": 4, "num_key_value_heads": 2}
    rope = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 4.0, "low_freq_factor": 1.0}
    rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 16}
    gpt2 = transformers.GPT2Config(n_embd=16, n_head=2, n_layer=2, n_positions=48, **tokens)
    vit = transformers.ViTConfig(
        **sizes, num_attention_heads=2, image_size=8, patch_size=4, id2label=dict(enumerate("abc"))
    )
    return {
        "gpt2": transformers.GPT2LMHeadModel(gpt2),
        "llama": transformers.LlamaForCausalLM(
            transformers.LlamaConfig(**llama, head_dim=8, rope_parameters=rope, rms_norm_eps=1e-2)
        ),
        "qwen2": transformers.Qwen2ForCausalLM(
            transformers.Qwen2Config(**llama, tie_word_embeddings=True)
        ),
        "vit": transformers.ViTForImageClassification(vit),
    }


def save(model: Any, folder: Path) -> None:
    """The weights are large enough for each to matter, and bf16 halves their files."""
    for name, parameter in model.named_parameters():
        is_gain = ("norm" in name or "ln_" in name) and name.endswith("weight")
        parameter.data = (is_gain + 0.3 * torch.randn_like(parameter)).bfloat16()
    model.save_pretrained(folder, max_shard_size="12KB" if folder.name == "llama" else "1GB")


def language_results(folder: Path) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    window = torch.tensor([TOKENIZER.encode(TEXT, add_special_tokens=False).ids[: LENGTH + 1]])
    prompt = torch.tensor([TOKENIZER.encode(PROMPT).ids])
    drawn = model.generate(prompt, max_new_tokens=DRAWN, do_sample=False)[0].tolist()
    return {
        "window": window[0].tolist(),
        "loss": model(window, labels=window).loss.item(),
        "greedy": TOKENIZER.decode(drawn, skip_special_tokens=False),
    }


def image_results(folder: Path) -> dict[str, Any]:
    model = transformers.ViTForImageClassification.from_pretrained(folder, dtype=torch.float32)
    images = (torch.arange(2 * 8 * 8 * 3) ** 2 % 251).reshape(2, 8, 8, 3)
    scores = model((images.permute(0, 3, 1, 2) / 255 - 0.5) / 0.5).logits
    return {"probabilities": scores.softmax(1).tolist()}


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    results: dict[str, Any] = {"text": TEXT, "prompt": PROMPT, "drawn": DRAWN}
    for name, model in tiny_models().items():
        save(model, FOLDER / name)
        with torch.no_grad():
            results[name] = (image_results if name == "vit" else language_results)(FOLDER / name)
    (FOLDER / "expected.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
