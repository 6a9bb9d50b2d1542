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
SPELT = "<c:"
"""Starts each token of the character model that shares a file with a word model."""

_BINARY_MAGIC = b"mmap lm "
_BINARY_HEADER = struct.Struct("<88xB11x?7xQ")  # The order, whether it has words, and how many.
_MAX_LINE_BYTES = 1 << 20


def spelt(token: str) -> str:
    """That model's name for a character or a marker, as in <c:a> and <c:<unk>>."""
    return f"{SPELT}{SPACE if token == ' ' else token}>"


def open_kenlm(path: str) -> tuple[Any, list[str], int]:
    """flashlight-text's KenLM, its tokens by their ids with <unk> first, and its order."""
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    words, order = _words_and_order(path)
    tokens = [UNKNOWN, *sorted(words - MARKERS)]
    with native_stderr_held_back():  # KenLM draws a progress bar of its own.
        try:
            return KenLM(os.fsencode(path), Dictionary(tokens)), tokens, order
        except (RuntimeError, ValueError, MemoryError) as error:
            reason = " ".join(str(error).split("\n", 1)[-1].split())[:300]
    raise UserError(f"KenLM cannot load --lm_path={path}: {reason}. Build or copy it again.")


def is_language_model(path: str) -> bool:
    try:
        _words_and_order(path)
    except UserError:
        return False
    return True


def _words_and_order(path: str) -> tuple[set[str], int]:
    try:
        with io.BufferedReader(open_regular_file(path)) as file:
            is_binary = file.read(len(_BINARY_MAGIC)) == _BINARY_MAGIC
            file.seek(0)
            words, order = (_binary_words if is_binary else _arpa_words)(file, path)
    except OSError as error:
        raise UserError(
            f"Cannot read --lm_path={path}: {error.strerror or error}. Give an ARPA or KenLM "
            "binary file; build_lm makes one."
        ) from error
    return {word.decode(errors="replace") for word in words}, order


def _arpa_words(file: IO[bytes], path: str) -> tuple[list[bytes], int]:
    lines = (line.split() for line in iter(lambda: file.readline(_MAX_LINE_BYTES), b""))
    order, uncommented = 0, itertools.dropwhile(lambda fields: fields[:1] == [b"#"], lines)
    for fields in itertools.islice(uncommented, 1000):
        if fields == [b"\\1-grams:"]:
            break
        order += fields[:1] == [b"ngram"]
    else:
        raise UserError(
            f"--lm_path={path} is neither an ARPA file nor a KenLM binary. Unpack it if it is "
            "compressed; if it is plain text, give it to build_lm."
        )
    unigrams = itertools.takewhile(lambda fields: len(fields) > 1, filter(None, lines))
    return [fields[1] for fields in unigrams], order


def _binary_words(file: IO[bytes], path: str) -> tuple[list[bytes], int]:
    """The words close the file, each ended by a zero byte, with <unk> first."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        header = content[: _BINARY_HEADER.size].ljust(_BINARY_HEADER.size, b"\0")
        order, has_words, count = _BINARY_HEADER.unpack(header)
        start = len(content)
        while has_words and (start := content.rfind(b"<unk>\0", 0, start)) >= 0:
            if len(words := content[start:].split(b"\0")[:-1]) >= count:
                return words, order
    raise UserError(
        f"--lm_path={path} is a KenLM binary without its words, as a Mozilla .scorer or a cut-off "
        "file is. Give the ARPA file, or run build_binary on that without -v."
    )
