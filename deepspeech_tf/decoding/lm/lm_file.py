"""Opening a KenLM file, and reading its words: KenLM cannot list them."""

import io
import itertools
import locale
import mmap
import os
import struct
import sys
from typing import IO, Any

from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import native_stderr_held_back
from deepspeech_tf.text.lines import open_regular_file

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
MARKERS = frozenset({UNKNOWN, "<UNK>", START, END})
SPACE = "<space>"
"""How a character model writes the space, which parts tokens in an ARPA file."""
SPELT = "<c:"
"""Starts each token of the character model that shares a file with a word model."""

_BINARY_MAGIC = b"mmap lm "
_BINARY_HEADER = struct.Struct("<100x?7xQ")  # Whether it has words, and how many.
_MAX_LINE_BYTES = 1 << 20


def spelt(token: str) -> str:
    """That model's name for a character or a marker, as in <c:a> and <c:<unk>>."""
    return f"{SPELT}{SPACE if token == ' ' else token}>"


class KenLM:
    """An n-gram model. A history is KenLM's state, and scores are logarithms to base 10."""

    def __init__(self, path: str) -> None:
        import kenlm

        self.tokens = sorted(_words(path) - MARKERS)
        if sys.platform == "win32":  # Or else C code cannot open a file under C:\Users\José.
            locale.setlocale(locale.LC_CTYPE, ".UTF-8")
        with native_stderr_held_back():  # KenLM draws a progress bar of its own.
            try:
                model = kenlm.Model(os.fsencode(path))
            except (OSError, ValueError, MemoryError) as error:
                model, cause = None, str(error.__cause__ or error)
        if model is None:
            reason = " ".join(cause.split("\n", 1)[-1].split())[:300]
            raise UserError(
                f"KenLM cannot load --lm_path={path}: {reason}. Build or copy it again."
            )
        self.order: int = model.order
        self._score, self._new_state = model.BaseScore, kenlm.State
        self.sentence_start, self.no_history = kenlm.State(), kenlm.State()
        model.BeginSentenceWrite(self.sentence_start)
        model.NullContextWrite(self.no_history)

    def score(self, history: Any, token: str) -> tuple[Any, float]:
        """The history after `token`, and the token's score. An unknown one counts as <unk>."""
        after = self._new_state()
        return after, self._score(history, token, after)


def is_language_model(path: str) -> bool:
    try:
        _words(path)
    except UserError:
        return False
    return True


def _words(path: str) -> set[str]:
    try:
        with io.BufferedReader(open_regular_file(path)) as file:
            is_binary = file.read(len(_BINARY_MAGIC)) == _BINARY_MAGIC
            file.seek(0)
            words = (_binary_words if is_binary else _arpa_words)(file, path)
    except OSError as error:
        raise UserError(
            f"Cannot read --lm_path={path}: {error.strerror or error}. Give an ARPA or KenLM "
            "binary file; build_lm makes one."
        ) from error
    return {word.decode(errors="replace") for word in words}


def _arpa_words(file: IO[bytes], path: str) -> list[bytes]:
    lines = (line.split() for line in iter(lambda: file.readline(_MAX_LINE_BYTES), b""))
    uncommented = itertools.dropwhile(lambda fields: fields[:1] == [b"#"], lines)
    if [b"\\1-grams:"] not in itertools.islice(uncommented, 1000):
        raise UserError(
            f"--lm_path={path} is neither an ARPA file nor a KenLM binary. Unpack it if it is "
            "compressed; if it is plain text, give it to build_lm."
        )
    unigrams = itertools.takewhile(lambda fields: len(fields) > 1, filter(None, lines))
    return [fields[1] for fields in unigrams]


def _binary_words(file: IO[bytes], path: str) -> list[bytes]:
    """The words close the file, each ended by a zero byte, with <unk> first."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = content[: _BINARY_HEADER.size].ljust(_BINARY_HEADER.size, b"\0")
        has_words, count = _BINARY_HEADER.unpack(header)
        start = len(content)
        while has_words and (start := content.rfind(b"<unk>\0", 0, start)) >= 0:
            if len(words := content[start:].split(b"\0")[:-1]) >= count:
                return words
    raise UserError(
        f"--lm_path={path} is a KenLM binary without its words, as a Mozilla .scorer or a cut-off "
        "file is. Give the ARPA file, or run build_binary on that without -v."
    )
