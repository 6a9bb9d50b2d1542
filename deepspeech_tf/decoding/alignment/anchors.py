"""Anchors: places where a text and the model's own reading surely agree.

They divide one search over hours into many small ones. As in the alignment of genomes, short exact
matches are the seeds, and the longest chain of seeds that keeps the order of both texts wins.
"""

import bisect
import collections
import itertools
from collections.abc import Sequence

import numpy as np

Anchor = tuple[int, int]
"""A position in the written text, and the one in the decoded text that goes with it."""

_SEED_SIZES = (2, 4, 6, 8, 12, 16, 24)
_DISTINCT_SHARE = 0.7
_RIVALS = 4  # A repeated seed is tried against this many occurrences either side of its turn.
_SUPPORT_REACH, _SUPPORT_DRIFT = 80, 8
_SPACING = 100
_SMALL_CELLS = 10**6


def find_anchors(
    written: str, decoded: str, places: Sequence[int], rounds: int = 3
) -> list[Anchor]:
    """Anchors at some of the sorted `places` of `written`, rising in both texts."""
    anchors: list[Anchor] = []
    for size in _telling_sizes(written):
        if anchors := _thinned(
            _longest_chain(_supported(_seeds(written, decoded, places, size), size))
        ):
            break
    if not anchors or rounds == 1:
        return anchors
    # Between two anchors there is less to confuse, so shorter seeds can tell more.
    for (a, b), (c, d) in itertools.pairwise([(0, 0), *anchors, (len(written), len(decoded))]):
        if (c - a) * (d - b) > _SMALL_CELLS:
            inside = places[bisect.bisect_right(places, a) : bisect.bisect_left(places, c)]
            more = find_anchors(written[a:c], decoded[b:d], [i - a for i in inside], rounds - 1)
            anchors += [(a + i, b + j) for i, j in more]
    return sorted(anchors)


def _telling_sizes(written: str) -> list[int]:
    """The shortest seed that is seldom repeated by chance, then one to fall back on."""

    def distinct(size: int) -> int:
        return len({written[i : i + size] for i in range(len(written))})

    enough = _DISTINCT_SHARE * distinct(_SEED_SIZES[-1])
    index = next(index for index, size in enumerate(_SEED_SIZES) if distinct(size) >= enough)
    return [_SEED_SIZES[index], *_SEED_SIZES[:index][-1:]]


def _seeds(written: str, decoded: str, places: Sequence[int], size: int) -> np.ndarray:
    """[seeds, 2]: the middles of exact matches that are `size` long."""
    half = size // 2
    in_written, in_decoded = collections.defaultdict(list), collections.defaultdict(list)
    for place in places:
        if half <= place <= len(written) - half:
            in_written[written[place - half : place + half]].append(place)
    for place in range(half, len(decoded) - half + 1):
        if (seed := decoded[place - half : place + half]) in in_written:
            in_decoded[seed].append(place)

    def pairs(ours: list[int], theirs: list[int]) -> list[int]:
        reach = len(theirs) if len(theirs) <= 2 * _RIVALS else _RIVALS
        turns = (rank * len(theirs) // len(ours) for rank in range(len(ours)))
        return [
            position
            for place, turn in zip(ours, turns, strict=True)
            for other in theirs[max(turn - reach, 0) : turn + reach + 1]
            for position in (place, other)
        ]

    found = (pairs(in_written[seed], theirs) for seed, theirs in in_decoded.items())
    return np.fromiter(itertools.chain.from_iterable(found), np.int64).reshape(-1, 2)


def _supported(seeds: np.ndarray, size: int) -> np.ndarray:
    """Those with another seed nearby that shifts the texts alike. Chance matches come alone."""
    keep = np.zeros(len(seeds), bool)
    for offset in (0, _SUPPORT_DRIFT // 2):
        keys = ((seeds[:, 1] - seeds[:, 0] + offset) // _SUPPORT_DRIFT << 32) + seeds[:, 0]
        ordered = np.sort(keys)
        for low, high in ((-_SUPPORT_REACH, -size), (size, _SUPPORT_REACH)):
            keep |= ordered.searchsorted(keys + high, "right") > ordered.searchsorted(keys + low)
    return seeds[keep]


def _longest_chain(seeds: np.ndarray) -> list[Anchor]:
    """The longest increasing subsequence, by patience sorting."""
    seeds = seeds[np.lexsort((-seeds[:, 1], seeds[:, 0]))]
    tails: list[int] = []
    lengths = np.empty(len(seeds), np.intp)
    for index, place in enumerate(seeds[:, 1].tolist()):
        lengths[index] = length = bisect.bisect_left(tails, place)
        tails[length : length + 1] = [place]
    chain: list[Anchor] = []
    for index in reversed(range(len(seeds))):
        if lengths[index] == len(tails) - 1 - len(chain):
            chain.append((seeds.item(index, 0), seeds.item(index, 1)))
    return chain[::-1]


def _thinned(chain: list[Anchor]) -> list[Anchor]:
    """Anchors a sentence or so apart, and close to both sides of each gap in the chain."""
    kept = chain[:1]
    for anchor, following in itertools.pairwise(chain[1:]):
        if max(following[0] - kept[-1][0], following[1] - kept[-1][1]) > _SPACING:
            kept.append(anchor)
    return kept + chain[1:][-1:]
