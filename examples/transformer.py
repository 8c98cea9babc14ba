"""Trains a transformer to predict the next character of a text file, and samples from it.

Picking a batch is part of the compiled step, and the whole loop that samples is one program.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import report
from tqdm import trange

import frit
from frit import nn, optim, random

BLOCKS, WIDTH, HEADS, CONTEXT, BATCH = 2, 128, 4, 64, 16
TEMPERATURE = 0.7

Weights = dict[str, Any]


def new_weights(key: frit.Array, vocabulary: int) -> Weights:
    keys = iter(random.split(key, 3 + 6 * BLOCKS))

    def matrix(rows: int, columns: int) -> frit.Array:
        return nn.initializers.normal(0.02)(next(keys), (rows, columns))

    def norm() -> Weights:
        return {"scale": frit.ones(WIDTH), "bias": frit.zeros(WIDTH)}

    def block() -> Weights:
        return {
            "norms": [norm(), norm()],
            "attention": [matrix(WIDTH, WIDTH) for _ in ("query", "key", "value")],
            "mix": matrix(WIDTH, WIDTH),
            "up": matrix(WIDTH, 4 * WIDTH),
            "down": matrix(4 * WIDTH, WIDTH),
        }

    return {
        "characters": matrix(vocabulary, WIDTH),
        "positions": matrix(CONTEXT, WIDTH),
        "blocks": [block() for _ in range(BLOCKS)],
        "norm": norm(),
        "output": matrix(WIDTH, vocabulary),
    }


def logits(weights: Weights, tokens: frit.Array) -> frit.Array:
    """For [batch, CONTEXT] tokens, the scores of the one that follows each."""
    x = nn.embedding(weights["characters"], tokens) + weights["positions"]
    for block in weights["blocks"]:
        h = nn.layer_norm(x, **block["norms"][0])
        query, key, value = ((h @ w).reshape(*tokens.shape, HEADS, -1) for w in block["attention"])
        seen = nn.dot_product_attention(query, key, value, is_causal=True)
        x = x + seen.reshape(x.shape) @ block["mix"]
        x = x + nn.gelu(nn.layer_norm(x, **block["norms"][1]) @ block["up"]) @ block["down"]
    scores: frit.Array = nn.layer_norm(x, **weights["norm"]) @ weights["output"]
    return scores


def loss(weights: Weights, text: frit.Array, key: frit.Array) -> frit.Array:
    starts = random.randint(key, (BATCH, 1), 0, len(text) - CONTEXT)
    tokens = text[starts + frit.arange(CONTEXT + 1)]
    return nn.cross_entropy(logits(weights, tokens[:, :-1]), tokens[:, 1:])


def train(weights: Weights, text: frit.Array, steps: int) -> Weights:
    rate = optim.warmup_cosine_decay_schedule(1e-4, 3e-3, steps // 10, steps, 1e-4)
    matrices = frit.tree.map(lambda w: w.ndim == 2, weights)
    optimizer = optim.chain(
        optim.clip_by_global_norm(1.0), optim.adamw(rate, b2=0.99, weight_decay=0.1, mask=matrices)
    )

    @frit.compile(donate_argnames=("weights", "state"))
    def step(weights: Weights, state: Any, text: frit.Array, number: int) -> Any:
        value, grads = frit.value_and_grad(loss)(weights, text, random.key(number))
        updates, state = optimizer.update(grads, state, weights)
        return optim.apply_updates(weights, updates), state, value

    state = optimizer.init(weights)
    start = time.perf_counter()
    for number in (progress := trange(1, steps + 1, unit="step")):
        weights, state, value = step(weights, state, text, number)
        if number % 10 == 0 or number == steps:
            progress.set_postfix_str(f"loss {value:.3f}", refresh=False)
    print(f"{steps} steps in {time.perf_counter() - start:.2f} s, {step.stats().compiles} compile")
    return weights


@frit.compile
def sample(weights: Weights, prompt: frit.Array, keys: frit.Array) -> frit.Array:
    """A token for each key, to follow a prompt of CONTEXT tokens."""

    def extend(window: frit.Array, key: frit.Array) -> tuple[frit.Array, frit.Array]:
        scores = logits(weights, window[None])[0, -1] / TEMPERATURE
        # The greatest of the scores plus Gumbel noise is a draw from their softmax.
        token = frit.argmax(scores - frit.log(-frit.log(random.uniform(key, scores.shape))))
        return frit.concat([window[1:], token[None]]), token

    tokens: frit.Array = frit.scan(extend, prompt, keys)[1]
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of UTF-8")
    parser.add_argument("--steps", type=report.positive, default=2000)
    parser.add_argument("--length", type=report.positive, default=500, help="of the sample")
    options = parser.parse_args()

    try:
        contents = options.text.read_text("utf-8", "replace")
    except OSError as error:
        sys.exit(f"error: {error}")
    if len(contents) <= CONTEXT:
        sys.exit(f"error: {options.text} must have more than {CONTEXT} characters")
    alphabet = sorted(set(contents))
    numbers = {character: number for number, character in enumerate(alphabet)}
    text = frit.asarray([numbers[character] for character in contents])

    weights_key, sample_key = random.split(random.key(0))
    weights = train(new_weights(weights_key, len(alphabet)), text, options.steps)
    tokens = sample(weights, text[:CONTEXT], random.split(sample_key, options.length))
    print(f"\n{contents[:CONTEXT]}{''.join(alphabet[token] for token in tokens.tolist())}")


if __name__ == "__main__":
    main()
