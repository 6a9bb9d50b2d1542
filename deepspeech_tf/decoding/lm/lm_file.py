"""Opening a KenLM file, and reading its words: flashlight-text scores only those it is told of."""

import io
import itertools
import mmap
import os
import struct
from typing import IO, Any

from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import native_stderr_held_back
from deepspeech_tf.text.lines import open_regular_file

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
MARKERS = frozenset({UNKNOWN, "<UNK>", START, END})
SPACE = "<space>"
"""How a character model writes the space, which parts tokens in an ARPA file."""

_BINARY_MAGIC = b"mmap lm "
_BINARY_HEADER = struct.Struct("<100x?7xQ")  # Whether the words are stored, and their number.
_MAX_LINE_BYTES = 1 << 20


def open_kenlm(path: str) -> tuple[Any, list[str]]:
    """flashlight-text's KenLM, and its tokens in the order of their ids. <unk> is the first."""
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    tokens = [UNKNOWN, *sorted(_read_words(path) - MARKERS)]
    with native_stderr_held_back():  # KenLM draws a progress bar of its own.
        try:
            return KenLM(os.fsencode(path), Dictionary(tokens)), tokens
        except (RuntimeError, ValueError, MemoryError) as error:
            reason = " ".join(str(error).split("\n", 1)[-1].split())[:300]
    raise UserError(f"KenLM cannot load --lm_path={path}: {reason}. Build or copy it again.")


def _read_words(path: str) -> set[str]:
    try:
        with io.BufferedReader(open_regular_file(path)) as file:
            is_binary = file.read(len(_BINARY_MAGIC)) == _BINARY_MAGIC
            file.seek(0)
            words = _binary_words(file, path) if is_binary else _arpa_words(file, path)
    except OSError as error:
        raise UserError(
            f"Cannot read --lm_path={path}: {error.strerror or error}. Give an ARPA or KenLM "
            "binary file; build_lm makes one."
        ) from error
    return {word.decode(errors="replace") for word in words}


def _arpa_words(file: IO[bytes], path: str) -> list[bytes]:
    lines = (line.split() for line in iter(lambda: file.readline(_MAX_LINE_BYTES), b""))
    if [b"\\1-grams:"] not in itertools.islice(lines, 1000):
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
