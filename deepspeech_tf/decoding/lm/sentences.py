"""Keeping scored sentences out of a language model, and telling which ones it was built from.

Their hashes are comments at the top of the ARPA file, and so go wherever it is copied.
"""

import base64
import collections
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from deepspeech_tf.decoding.words import UNSPACED_SCRIPT
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

_PREFIX = "# sentence hashes: "
_HASHES_PER_LINE = 1500
_PLAIN = TextConfig()
# A shorter sentence inside another is only a common phrase.
_FEWEST_WORDS_TO_FIND = 4


def sentence_hash(sentence: str) -> int:
    """Blind to case, punctuation and spaces, which the two normalisers may treat differently."""
    letters = normalize(sentence, _PLAIN).replace(" ", "").replace("ı", "i")
    return int.from_bytes(hashlib.blake2b(letters.encode(errors="ignore"), digest_size=8).digest())


def without_sentences(lines: Iterable[str], held_out: Iterable[str]) -> Iterator[str]:
    """The normalised `lines` that hold none of `held_out`, even within a line or across several."""
    hashes, by_ending = set(), collections.defaultdict(list)
    for sentence in held_out:
        hashes.add(sentence_hash(sentence))
        if len(words := _words(sentence)) >= _FEWEST_WORDS_TO_FIND:
            by_ending[tuple(words[-_FEWEST_WORDS_TO_FIND:])].append(words)
    longest = max((len(each) for group in by_ending.values() for each in group), default=0)
    recent: list[str] = []
    # Each line waits, with the count of words up to its end, until no later match can reach it.
    waiting: collections.deque[tuple[str, int]] = collections.deque()
    count = 0
    for line in lines:
        words, is_clean = _words(line), sentence_hash(line) not in hashes
        recent = recent[max(len(recent) - longest, 0) :] + words
        count += len(words)
        for end in range(len(recent) - len(words) + 1, len(recent) + 1):
            for known in by_ending.get(
                tuple(recent[max(end - _FEWEST_WORDS_TO_FIND, 0) : end]), ()
            ):
                if recent[max(end - len(known), 0) : end] == known:
                    is_clean, start = False, count - len(recent) + end - len(known)
                    while waiting and waiting[-1][1] > start:
                        waiting.pop()
        if is_clean:
            waiting.append((line, count))
        while waiting and waiting[0][1] <= count - longest:
            yield waiting.popleft()[0]
    yield from (line for line, _ in waiting)


def _words(sentence: str) -> list[str]:
    return UNSPACED_SCRIPT.sub(r" \g<0> ", sentence).split()


def comment_lines(hashes: Iterable[int]) -> Iterator[str]:
    unique = np.unique(np.fromiter(hashes, "<u8"))
    for start in range(0, len(unique), _HASHES_PER_LINE):
        encoded = base64.b64encode(unique[start : start + _HASHES_PER_LINE].tobytes())
        yield f"{_PREFIX}{encoded.decode()}\n"


def built_from(lm_path: str, sentences: Sequence[str]) -> list[bool | None]:
    """Whether the model's text held each sentence, or None if another tool made the model."""
    hashes = np.fromiter(map(sentence_hash, sentences), "<u8")
    found, has_record = np.zeros(len(hashes), bool), False
    with open(lm_path, "rb") as file:
        lines = iter(lambda: file.readline(1 << 16), b"")
        for line in itertools.takewhile(lambda line: line.startswith(_PREFIX.encode()), lines):
            try:
                known = np.frombuffer(base64.b64decode(line[len(_PREFIX) :]), "<u8")
            except ValueError:
                raise UserError(
                    f"--lm_path={lm_path} is damaged: build or copy it again."
                ) from None
            found, has_record = found | np.isin(hashes, known), True
    return found.tolist() if has_record else [None] * len(hashes)
