"""Estimating an interpolated, modified Kneser-Ney model (Chen and Goodman, 1998) in arrays."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

log = logging.getLogger(__name__)

UNKNOWN_ID, START_ID, END_ID = range(3)
_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of one order, sorted. Each is a shorter n-gram, its context, and a token."""

    contexts: np.ndarray
    """Index into the order below. Unigrams have the one empty context, 0."""
    tokens: np.ndarray
    probabilities: np.ndarray
    kept: np.ndarray
    context_backoffs: np.ndarray
    """For each n-gram of the order below, the weight that it leaves to shorter contexts."""


@dataclass(frozen=True)
class _Counts:
    contexts: np.ndarray
    tokens: np.ndarray
    suffixes: np.ndarray
    """Index, in the order below, of the n-gram without its first token."""
    seen: np.ndarray


def estimate(
    text: np.ndarray, vocabulary_size: int, order: int, prune: Sequence[int] = ()
) -> list[Ngrams]:
    """The model of `text`: token ids, with each sentence between START_ID and END_ID.

    An n-gram of order k is pruned if it was seen `prune[k - 1]` times or less; the last number
    serves higher orders. As the numbers never fall, the parts of a kept n-gram are kept.
    """
    pending = list(_count(text, vocabulary_size, order))
    model: list[Ngrams] = []
    without_statistics = []
    lower = np.array([1 / (vocabulary_size - 1)])  # Any token but <s>.
    while pending:
        counts = pending.pop(0)
        adjusted = counts.seen.copy()
        if pending:
            # Below the top order, an n-gram counts the different tokens seen before it. One
            # that opens a sentence has none, and keeps its own count.
            preceded = np.bincount(pending[0].suffixes, minlength=len(adjusted))
            np.copyto(adjusted, preceded, where=preceded > 0)
        if model:
            kept = counts.seen > (prune[min(len(model), len(prune) - 1)] if prune else 0)
        else:
            kept = np.ones(vocabulary_size, bool)
            adjusted[START_ID] = 0
        if (discounts := _discounts(adjusted)) is None:
            without_statistics.append(len(model) + 1)
        model.append(_interpolate(counts, adjusted, kept, discounts or _FALLBACK_DISCOUNTS, lower))
        lower = model[-1].probabilities
    if without_statistics:
        log.info(
            "As is usual with little text, the language model's order %s takes the fixed "
            "discounts %s.",
            ", ".join(map(str, without_statistics)),
            ", ".join(map(str, _FALLBACK_DISCOUNTS)),
        )
    return model


def _count(text: np.ndarray, vocabulary_size: int, order: int) -> Iterator[_Counts]:
    empty = np.zeros(vocabulary_size, np.int32)
    seen = np.bincount(text, minlength=vocabulary_size).astype(np.int32)
    yield _Counts(empty, np.arange(vocabulary_size, dtype=np.int32), empty, seen)
    ending_at = text  # The index of the n-gram that ends at each position, or -1.
    for _ in range(1, order):
        ends = np.flatnonzero((ending_at[:-1] >= 0) & (text[1:] != START_ID)).astype(np.int32) + 1
        if not len(ends):
            return
        counts, ending_at = _count_longer(text, vocabulary_size, ending_at, ends)
        yield counts


def _count_longer(
    text: np.ndarray, vocabulary_size: int, ending_at: np.ndarray, ends: np.ndarray
) -> tuple[_Counts, np.ndarray]:
    """Count the n-grams that end at `ends`, given those that are one token shorter."""
    keys = ending_at[ends - 1].astype(np.int64)
    keys *= vocabulary_size
    keys += text[ends]
    ends = ends[np.argsort(keys)]
    keys.sort()
    is_new = np.concatenate([[True], keys[1:] != keys[:-1]])
    del keys
    longer_ending_at = np.full(len(text), -1, np.int32)
    longer_ending_at[ends] = np.cumsum(is_new, dtype=np.int32) - 1
    seen = np.diff(np.flatnonzero(is_new), append=len(ends)).astype(np.int32)
    ends = ends[is_new]
    return _Counts(ending_at[ends - 1], text[ends], ending_at[ends], seen), longer_ending_at


def _discounts(adjusted: np.ndarray) -> tuple[float, ...] | None:
    """What to take from counts of 1, 2, and 3 or more, if the counts of counts can tell."""
    how_many = {count: np.count_nonzero(adjusted == count) for count in (1, 2, 3, 4)}
    if not all(how_many.values()):
        return None
    ratio = how_many[1] / (how_many[1] + 2 * how_many[2])
    discounts = tuple(k - (k + 1) * ratio * how_many[k + 1] / how_many[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None


def _interpolate(
    counts: _Counts,
    adjusted: np.ndarray,
    kept: np.ndarray,
    discounts: tuple[float, ...],
    lower: np.ndarray,
) -> Ngrams:
    """What is discounted, and all of a pruned n-gram's count, is shared out by the order below."""
    own = adjusted - np.array([0, *discounts])[np.minimum(adjusted, 3)]
    own *= kept
    own /= np.bincount(counts.contexts, adjusted)[counts.contexts]
    backoffs = (1 - np.bincount(counts.contexts, own, len(lower))).astype(np.float32)
    own += backoffs[counts.contexts] * lower[counts.suffixes]
    return Ngrams(counts.contexts, counts.tokens, own.astype(np.float32), kept, backoffs)
