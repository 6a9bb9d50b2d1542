"""Transcripts and their words, and the times that a path through the frames gives them."""

import dataclasses
import heapq
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.text.error_rates import paired_tokens
from deepspeech_tf.text.tokenizer import Tokenizer, has_long_labels

UNSPACED_SCRIPT = re.compile(
    "["
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # Kana and repetition marks
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "]"
)
_BETWEEN_SPACES = re.compile("[^ ]+")


@dataclass(frozen=True)
class Word:
    """A word, its start and end in seconds, and a confidence from 0 to 1."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Alternative:
    """One entry of an n-best list. Scores are natural logarithms; higher is better."""

    text: str
    score: float


@dataclass(frozen=True)
class Transcript:
    """The best text and its words. `alternatives` is the n-best list, best first, if asked for."""

    text: str
    words: tuple[Word, ...] = ()
    alternatives: tuple[Alternative, ...] = ()


def best_path(log_probs: np.ndarray, blank: int) -> list[int]:
    """The labels that `log_probs` [frames, classes] spell once repeats and blanks are dropped."""
    labels, _, _ = label_runs(np.argmax(log_probs, axis=-1), blank)
    return labels.tolist()


def label_runs(path: np.ndarray, blank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label of `path` [frames], the frame where it starts, and the frame after its last."""
    padded = np.concatenate([[-1], path, [-1]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    starts, ends = edges[:-1], edges[1:]
    spoken = path[starts] != blank
    return path[starts][spoken], starts[spoken], ends[spoken]


def is_mostly_unspaced(texts: Iterable[str]) -> bool:
    """Whether most characters belong to scripts that are written without spaces."""
    text = "".join(texts).replace(" ", "")
    return 2 * len(UNSPACED_SCRIPT.findall(text)) > len(text)


def join_words(words: Iterable[str]) -> str:
    """Words or phrases as running text: no space beside a script that is written without them."""
    pieces: list[str] = []
    for word in filter(None, words):
        if pieces and not UNSPACED_SCRIPT.search(pieces[-1][-1] + word[0]):
            pieces.append(" ")
        pieces.append(word)
    return "".join(pieces)


def spelling_test(tokenizer: Tokenizer, of_characters: bool) -> Callable[[str], bool]:
    """Tells whether a word can be written, or a character: that may be only a part of a label."""
    if of_characters or not has_long_labels(tokenizer):
        return {*"".join(tokenizer.symbols), " "}.issuperset
    return lambda word: not tokenizer.unknown(word)


def read_path(
    path: np.ndarray, log_probs: np.ndarray, tokenizer: Tokenizer, frame_seconds: float
) -> tuple[str, tuple[Word, ...]]:
    """The text that `path` [frames] spells, spare spaces dropped, and its words.

    A word lasts from its first label's first frame to its last label's last. Its confidence is
    the probability of its weakest label, each label taken at its best frame.
    """
    labels, starts, ends = label_runs(path, tokenizer.blank)
    if not len(labels):
        return "", ()
    along_path = np.where(path == tokenizer.blank, -np.inf, log_probs[np.arange(len(path)), path])
    peaks = np.exp(np.minimum(np.maximum.reduceat(along_path, starts), 0)).tolist()
    start_times, end_times = (np.round(edge * frame_seconds, 6).tolist() for edge in (starts, ends))
    symbols = [tokenizer.symbols[label] for label in labels.tolist()]
    text = "".join(symbols)
    writers = [index for index, symbol in enumerate(symbols) for _ in symbol]
    words = []
    for start, stop in word_spans(text, writers):
        first, last = writers[start], writers[stop - 1]
        confidence = min(peaks[first : last + 1])
        words.append(Word(text[start:stop], start_times[first], end_times[last], confidence))
    return " ".join(_BETWEEN_SPACES.findall(text)), tuple(words)


def word_spans(text: str, writers: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Where each word lies. In a script without spaces, a letter and its marks are a word.

    `writers` numbers the label that wrote each character, since no label can be cut in two.
    """
    for match in _BETWEEN_SPACES.finditer(text):
        first, stop = match.span()
        if UNSPACED_SCRIPT.search(match[0]):
            for index in range(first + 1, stop):
                is_mark = unicodedata.category(text[index]).startswith("M")
                can_cut = not is_mark and writers[index] != writers[index - 1]
                if can_cut and UNSPACED_SCRIPT.search(text, index - 1, index + 1):
                    yield first, index
                    first = index
        yield first, stop


def labels_as_decoded(text: str, decoded: Sequence[int], tokenizer: Tokenizer) -> list[int]:
    """Labels for `text` that keep the model's own for each word that it got right.

    A model may say n and g where training spelt ng, and has then made no mistake.
    """
    if not has_long_labels(tokenizer):
        return tokenizer.encode(text)
    runs = itertools.groupby(decoded, lambda label: label == tokenizer.space)
    spellings = [list(labels) for is_space, labels in runs if not is_space]
    decoded_words, unused = [*map(tokenizer.decode, spellings)], iter(spellings)
    found: list[int] = []
    for word, heard_word in paired_tokens(text.split(), decoded_words):
        spelling = next(unused) if heard_word else []
        if word:
            found += tokenizer.encode(" ") if found else []
            found += spelling if word == heard_word else tokenizer.encode(word)
    return found


def placed(words: Iterable[Word], start: float, end: float) -> tuple[Word, ...]:
    """Words timed from `start`, in the recording's own time. A last frame may outlast `end`."""

    def moved(seconds: float) -> float:
        return round(min(start + seconds, end), 6)

    return tuple(
        dataclasses.replace(word, start=moved(word.start), end=moved(word.end)) for word in words
    )


def joined(parts: Sequence[Transcript], n_best: int = 1) -> Transcript:
    return Transcript(
        join_words(part.text for part in parts),
        tuple(word for part in parts for word in part.words),
        _best_combinations(parts, n_best) if n_best > 1 else (),
    )


def _best_combinations(parts: Sequence[Transcript], count: int) -> tuple[Alternative, ...]:
    """The best ways to take one alternative from each part. Their scores add."""
    # Each choice links to the one before it, as copying the text at every part is quadratic.
    best: list[tuple[float, tuple]] = [(0.0, ())]
    for part in parts:
        options = [
            (score + alternative.score, (before, alternative.text))
            for score, before in best
            for alternative in part.alternatives or [Alternative(part.text, 0.0)]
        ]
        best = heapq.nlargest(count, options, key=lambda option: option[0])
    found: dict[str, Alternative] = {}
    for score, choice in best:
        texts = []
        while choice:
            choice, text = choice
            texts.append(text)
        text = join_words(reversed(texts))
        found.setdefault(text, Alternative(text, score))
    return tuple(found.values())
