"""A made-up language with common and rare words, and a model that mishears it."""

import numpy as np

LETTERS = "etaoinshrdlcumwfgypbvkjxqz"


def _zipf(count):
    weights = 1 / np.arange(2, count + 2)
    return weights / weights.sum()


def sentences(rng, count, letters=LETTERS, longest_word=8):
    sizes = rng.integers(2, longest_word + 1, 2000)
    spelt = rng.choice([*letters], (2000, longest_word), p=_zipf(len(letters)))
    words = ["".join(row[:size]) for row, size in zip(spelt, sizes, strict=True)]
    drawn = rng.choice(words, (count, 25), p=_zipf(2000)).tolist()
    return [" ".join(row[: rng.integers(8, 25)]) for row in drawn]


def misheard(rng, text, error_rate, letters=LETTERS):
    """`text` with that share of its characters lost, changed or followed by another."""
    others = rng.choice([*letters], len(text))
    kinds = np.where(rng.random(len(text)) < error_rate, rng.integers(1, 5, len(text)), 0)
    return "".join((a, "", b, b, a + b)[k] for a, b, k in zip(text, others, kinds, strict=True))
