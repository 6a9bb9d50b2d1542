"""What a word is, and when a path through the frames says it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from deepspeech_tf.decoding.greedy import label_runs
from deepspeech_tf.decoding.transcript import Word
from deepspeech_tf.text.alphabet import Alphabet

UNSPACED_SCRIPT = re.compile(
    "["
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # Kana and repetition marks
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "]"
)
_BETWEEN_SPACES = re.compile("[^ ]+")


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


def read_path(
    path: np.ndarray, log_probs: np.ndarray, alphabet: Alphabet, frame_seconds: float
) -> tuple[str, tuple[Word, ...]]:
    """The text that `path` [frames] spells, spare spaces dropped, and its words.

    A word lasts from its first label's first frame to its last label's last. Its confidence is
    the probability of its weakest label, each label taken at its best frame.
    """
    labels, starts, ends = label_runs(path, alphabet.blank)
    if not len(labels):
        return "", ()
    along_path = np.where(path == alphabet.blank, -np.inf, log_probs[np.arange(len(path)), path])
    peaks = np.exp(np.minimum(np.maximum.reduceat(along_path, starts), 0)).tolist()
    start_times, end_times = (np.round(edge * frame_seconds, 6).tolist() for edge in (starts, ends))
    text = alphabet.decode(labels.tolist())
    words = tuple(
        Word(text[first:stop], start_times[first], end_times[stop - 1], min(peaks[first:stop]))
        for first, stop in _word_spans(text)
    )
    return " ".join(_BETWEEN_SPACES.findall(text)), words


def _word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each word lies. In a script without spaces, a letter and its marks are a word."""
    for match in _BETWEEN_SPACES.finditer(text):
        first, stop = match.span()
        if UNSPACED_SCRIPT.search(match[0]):
            for index in range(first + 1, stop):
                is_mark = unicodedata.category(text[index]).startswith("M")
                if not is_mark and UNSPACED_SCRIPT.search(text, index - 1, index + 1):
                    yield first, index
                    first = index
        yield first, stop
