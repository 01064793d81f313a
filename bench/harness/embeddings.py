"""Real sentence embeddings: all-MiniLM-L6-v2 over the source lines of installed Python packages.

The text differs between machines, but it always has what made-up data lacks: exact repeats, near
repeats and uneven clusters. The model is run from its weights, which takes less time than
importing `transformers` does.
"""

import itertools
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .cases import build_folder
from .data import Array, Data, Skip

LEAST_WORDS, MOST_TOKENS, BATCH_TOKENS = 4, 64, 1 << 18
LAYERS, HEADS, WIDTH, EPSILON = 6, 12, 384, 1e-12


def _lines() -> Iterator[str]:
    for folder in dict.fromkeys(map(sysconfig.get_path, ("purelib", "stdlib"))):
        packages = sorted(Path(folder).glob("*/"))
        for path in (path for package in packages for path in sorted(package.rglob("*.py"))):
            lines = map(str.strip, path.read_text(errors="replace").splitlines())
            yield from (line[:500] for line in lines if len(line.split()) >= LEAST_WORDS)


def _encode(weights: dict[str, Array], tokens: Array) -> Array:
    """BERT's encoder on sentences of one length, and the mean over each."""
    from torch.nn import functional

    def linear(name: str, x: Array) -> Array:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: Array) -> Array:
        scale, shift = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, (WIDTH,), scale, shift, EPSILON)

    word, position, kind = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = norm("embeddings", word[tokens] + position[: tokens.shape[1]] + kind[0])
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        query, key, value = (
            linear(f"{layer}.attention.self.{name}", x).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attention = (query @ key.mT * (WIDTH // HEADS) ** -0.5).softmax(-1)
        mixed = (attention @ value).transpose(1, 2).flatten(2)
        x = norm(f"{layer}.attention.output", x + linear(f"{layer}.attention.output.dense", mixed))
        hidden = functional.gelu(linear(f"{layer}.intermediate.dense", x))
        x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", hidden))
    return x.mean(1)


def _embed(data: Data, sentences: list[str]) -> Array:
    from safetensors.torch import load_file
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(data.file("minilm/tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    stored = load_file(data.file("minilm/model.safetensors"))
    weights = {name: data.move(tensor).half() for name, tensor in stored.items()}
    tokens = [sentence.ids for sentence in tokenizer.encode_batch_fast(sentences)]
    lengths, x = np.array([len(ids) for ids in tokens]), data.empty((len(tokens), WIDTH), "float16")
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, len(rows) * length // BATCH_TOKENS + 1):
            x[data.move(batch)] = _encode(weights, data.move(np.array([tokens[r] for r in batch])))
    return x


def embeddings(data: Data, count: int) -> Array:
    """`count` f32 rows of length 1 on the GPU, with repeats. The build folder keeps a copy."""
    import torch

    path = build_folder() / f"embeddings-{count}.pt"
    if not path.exists():
        data.file("minilm")
        distinct: dict[str, int] = {}
        lines = itertools.islice(_lines(), count)
        rows = [distinct.setdefault(line, len(distinct)) for line in lines]
        if len(rows) < count:
            raise Skip(f"the installed packages have only {len(rows)} lines")
        partial = path.with_suffix(".partial")
        torch.save((_embed(data, list(distinct)), torch.tensor(rows)), partial)
        partial.rename(path)
    x, places = map(data.move, torch.load(path))
    return torch.nn.functional.normalize(x.float())[places]
