"""Trains a small tokenizer on the samples, and stores the tokens that Hugging Face's library gives.

tools/with-pytorch tools/python/tokenizer_fixtures.py
"""

import json
from typing import Any

from program import ROOT
from tokenizer_texts import FORMS, SAMPLES, in_form, mixed_text
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

FOLDER = ROOT / "tests/fixtures/tokenizer"


def trained() -> Any:
    """It learns merges across words too, so that a word's end in the wrong place shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        max_token_length=5,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*SAMPLES, *SAMPLES[5:9] * 3], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    tokenizer = trained()
    (FOLDER / "tokenizer.json").write_text(tokenizer.to_str() + "\n")
    text = mixed_text(500)
    lines = []
    for form in FORMS:
        changed = in_form(tokenizer, form)
        parts = json.loads(changed.to_str())
        ignores_merges = parts.pop("model")["ignore_merges"]
        case = {"form": form, "parts": parts, "ignore_merges": ignores_merges, "text": text}
        case["tokens"] = changed.encode(text, add_special_tokens=False).ids
        case["first_tokens"] = changed.encode("").ids
        lines.append(json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n")
    (FOLDER / "expected.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
