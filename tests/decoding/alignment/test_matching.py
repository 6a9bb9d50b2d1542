import functools
import itertools

import numpy as np
import pytest

from deepspeech_tf.decoding.alignment import matching
from deepspeech_tf.decoding.alignment.matching import find_matches
from tests.decoding.alignment.texts import LETTERS, misheard, sentences

HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))


def shares_kept(written, heard):
    """The share of each written sentence, and of each heard one, that is in a match."""
    words = [sentence.split() for sentence in written]
    letters = [sentence.replace(" ", "") for sentence in heard]
    gaps = np.concatenate([*([0.6] + [0.02] * (len(each) - 1) for each in letters), [0.6]])
    matches = find_matches([*itertools.chain(*words)], "".join(letters), gaps)
    shares = []
    for side, parts in enumerate((words, letters)):
        kept = np.zeros(sum(map(len, parts)))
        for match in matches:
            kept[match[side].start : match[side].stop] += 1
        assert kept.max(initial=0) <= 1
        shares.append(np.array([*map(np.mean, np.split(kept, np.cumsum([*map(len, parts)])[:-1]))]))
    return shares


@pytest.mark.parametrize(
    ("error_rate", "letters", "least"),
    [(0.02, LETTERS, 0.995), (0.3, LETTERS, 0.95), (0.2, HAN, 0.95)],
    ids=["strong", "weak", "han"],
)
def test_only_what_is_both_written_and_spoken_is_matched(error_rate, letters, least):
    rng = np.random.default_rng(0)
    texts = sentences(rng, 400, letters)
    kind = rng.choice(["both", "unwritten", "unspoken"], len(texts), p=[0.9, 0.05, 0.05])
    kind[:30], kind[200:260], kind[260:300] = "unwritten", "unspoken", "unwritten"
    written, spoken = (np.array(texts)[kind != other] for other in ("unwritten", "unspoken"))
    of_written, of_heard = shares_kept(
        written, [misheard(rng, s, error_rate, letters) for s in spoken]
    )
    assert of_written[kind[kind != "unwritten"] == "both"].mean() > least
    assert of_written[kind[kind != "unwritten"] == "unspoken"].mean() < 0.03
    assert of_heard[kind[kind != "unspoken"] == "unwritten"].mean() < 0.03


def test_pages_that_differ_share_next_to_nothing():
    texts = sentences(np.random.default_rng(4), 40)
    of_written, _ = shares_kept(texts[:20], texts[20:])
    assert of_written.mean() < 0.03 and of_written.max() < 0.5


def test_a_text_that_is_read_many_times_stays_in_step():
    rng = np.random.default_rng(1)
    texts = sentences(rng, 15) * 20
    of_written, _ = shares_kept(texts, [misheard(rng, text, 0.1) for text in texts])
    assert of_written.mean() > 0.99


def test_a_chapter_is_found_in_its_book():
    rng = np.random.default_rng(2)
    book = sentences(rng, 500)
    of_written, of_heard = shares_kept(book, [misheard(rng, s, 0.2) for s in book[300:330]])
    assert of_heard.mean() > 0.95 and of_written[300:330].mean() > 0.95


def test_the_matches_are_the_best_by_a_plain_recursion():
    rng = np.random.default_rng(3)

    def gain(written, heard):
        @functools.cache
        def best(i, j):
            if not (i and j):
                return -10 * (i + j)
            paired = best(i - 1, j - 1) + (10 if written[i - 1] == heard[j - 1] else -10)
            return max(paired, best(i - 1, j) - 10, best(i, j - 1) - 10)

        return best(len(written), len(heard))

    for _ in range(60):
        words = ["".join(rng.choice([*"abc"], rng.integers(1, 5))) for _ in range(rng.integers(5))]
        heard = misheard(rng, "".join(word for word in words if rng.random() < 0.7), 0.3, "abc")
        costs = rng.integers(2, 20, len(heard) + 1) // 10 * 4 + 3

        def matched(a, c, b, d, words=words, heard=heard):
            return gain("".join(words[a:c]), heard[b:d])

        @functools.cache
        def rest(a, b, skips, words=words, heard=heard, costs=costs):
            ends = itertools.product(range(a, len(words) + 1), range(b, len(heard) + 1))
            return max(
                (
                    rest(c, d, not skips) + (-costs[b] - costs[d] if skips else matched(a, c, b, d))
                    for c, d in ends
                    if (c, d) != (a, b)
                ),
                default=0,
            )

        codes = np.array([*map(ord, heard)], int)
        total, at = 0, (0, 0)
        for a, c, b, d in reversed([*matching._matches_in(words, codes, costs, 10)]):
            total += matched(a, c, b, d) - (costs[at[1]] + costs[b] if (a, b) != at else 0)
            at = c, d
        total -= costs[at[1]] + costs[-1] if at != (len(words), len(heard)) else 0
        assert total == max(rest(0, 0, False), rest(0, 0, True)) or not words
