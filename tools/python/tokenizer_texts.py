"""Texts on which tokenizers go wrong, and the forms of tokenizer.json that convoy takes."""

import random
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, processors

# ruff: noqa: RUF001
SAMPLES = [
    "The convoy left at dawn. It's late, they'd said, and we're tired; I'LL wait. 'Tis 'ſo.",
    "Trucks 7, 42 and 1234567 carry 3.14159 tons: ①②③, Ⅻ, ٣٤٥, ½ and x²=10000.",
    "Die Straße führt über die Brücke. Où est la gare? Żółw idzie. Дорога идёт на север.",
    "车队在黎明出发。トラックが橋を渡る。트럭이 다리를 건넌다. "
    "قافلة تعبر الجسر. ट्रक पुल पार करता है। รถบรรทุก",
    "🚚🚚 👩‍👩‍👧 👍🏽! 🇫🇷\n❤️\n\n✨ ok 🙂\r\n",
    "a  b   c\t\td \n \n\n  e\r\n\r\nf\u00a0g\u2003 \u3000h\u0085i\u2028j\x0b\x0c k\x1c\x1f l   ",
    "x\u180e y \u180e\u180e z\u200b \ufeffq\u2060 \x01\x04\x7f",
    "cafe\u0301 caf\u00e9 \u212b \u1112\u1161\u11ab \u0958, \u0958\n a\u0345\u07fd\u0334 \u037e",
    "new \U00031350\U0002ebf0's \ua7cb\u1c8a's \U00011f50\U00016130\U00011de01 a\u0897's",
    "<|endoftext|>start<|endoftext|> <|endoftext|>\n<|endoftext <|end|>of<|end|> <|start|>",
    "a  <mask>  b <pad> \n c<pad><mask> né e ne\u0301 e two words, two  words",
    "def f(x):\n    return x**2  # </square>\n\n\n\tHTTPServer/camelCase//\n",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa ........................ thethethethethe",
]
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?"
BLANKS = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPLITS = {
    "llama3": WORDS + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + BLANKS,
    "qwen2": WORDS + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + BLANKS,
    "qwen3.5": WORDS + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + BLANKS,
    "tekken": rf"{UPPER}*{LOWER}+|{UPPER}+{LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + BLANKS,
}
FORMS = ["gpt2", "smollm2", "spaced", *SPLITS]


def in_form(tokenizer: Any, form: str) -> Any:
    """A copy with the same vocabulary and merges, whose other parts are those of that form."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    steps = [pre_tokenizers.ByteLevel(form == "spaced", use_regex=form not in SPLITS)]
    if form in SPLITS:
        steps.insert(0, pre_tokenizers.Split(Regex(SPLITS[form]), "isolated"))
    if form in ("smollm2", "spaced"):
        steps.insert(0, pre_tokenizers.Digits(individual_digits=form == "smollm2"))
    copy.pre_tokenizer = pre_tokenizers.Sequence(steps)
    if form.startswith("qwen"):
        copy.normalizer = normalizers.NFC()
    copy.add_special_tokens(["<|start|>", "<|end|>", "<|end|>of"])
    copy.add_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<pad>", rstrip=True)])
    copy.add_tokens(["né e", "two words"])
    if form == "llama3":
        copy.model.ignore_merges = True
        first = [("<|start|>", copy.token_to_id("<|start|>"))]
        template = processors.TemplateProcessing(single="<|start|> $A", special_tokens=first)
        copy.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return copy


def mixed_text(characters: int) -> str:
    """Random cuttings of the samples, so that everything comes to stand beside everything else."""
    draw = random.Random(1)
    cuttings = list(SAMPLES)
    while characters > 0:
        sample = draw.choice(SAMPLES)
        start = draw.randrange(len(sample))
        cuttings.append(sample[start : start + draw.choice([1, 2, 4, 30])])
        characters -= len(cuttings[-1])
    return "".join(cuttings)


def code_point_texts() -> list[str]:
    """Every character but NUL, in a setting whose words differ with its class."""
    codes = [code for code in range(1, 0x110000) if not 0xD800 <= code < 0xE000]
    lines = [f"a{chr(code)}'s 1{chr(code)}1  {chr(code)}\u0334\n" for code in codes]
    return ["".join(lines[first : first + 4096]) for first in range(0, len(lines), 4096)]
