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

_SPACED_BY_PHRASE = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar, Khmer
_NEVER_SPACED = (
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # Kana and repetition marks
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
UNSPACED_SCRIPT = re.compile(f"[{_SPACED_BY_PHRASE}{_NEVER_SPACED}]")
_NO_SPACE_AT_PAUSE = re.compile(f"[{_NEVER_SPACED}\u0f0b]")  # The tsheg parts Tibetan syllables.
_BETWEEN_SPACES = re.compile("[^ ]+")


@dataclass(frozen=True)
class Word:
    """A word, its start and end in seconds, a confidence from 0 to 1, and its speaker if known."""

    word: str
    start: float
    end: float
    confidence: float
    speaker: str | None = None
    follows_space: bool = dataclasses.field(default=False, repr=False, compare=False)
    """Whether the text has a space before it, which its script may leave open."""
    is_doubtful: bool = dataclasses.field(default=False, repr=False, compare=False)
    """Whether the decoder that wrote it would have a person check it first."""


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


def join_phrases(phrases: Iterable[str]) -> str:
    """What was said between pauses, as running text. Thai has a space there, and Chinese none."""
    pieces: list[str] = []
    for phrase in filter(None, phrases):
        if pieces and not _NO_SPACE_AT_PAUSE.search(pieces[-1][-1] + phrase[0]):
            pieces.append(" ")
        pieces.append(phrase)
    return "".join(pieces)


def text_of(words: Sequence[Word]) -> str:
    """Some words of a transcript, with the spaces that its text has between them."""
    pieces = [word.word for word in words[:1]]
    for before, word in itertools.pairwise(words):
        is_spaced = word.follows_space or not UNSPACED_SCRIPT.search(before.word[-1] + word.word[0])
        pieces.append(" " * is_spaced + word.word)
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
        timed = start_times[first], end_times[last], min(peaks[first : last + 1])
        words.append(Word(text[start:stop], *timed, follows_space=text[start - 1 : start] == " "))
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
    words: list[Word] = []
    for part in parts:
        if words and part.words:
            is_spaced = " " in join_phrases([words[-1].word, part.words[0].word])
            words += dataclasses.replace(part.words[0], follows_space=is_spaced), *part.words[1:]
        else:
            words += part.words
    return Transcript(
        join_phrases(part.text for part in parts),
        tuple(words),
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
        text = join_phrases(reversed(texts))
        found.setdefault(text, Alternative(text, score))
    return tuple(found.values())
