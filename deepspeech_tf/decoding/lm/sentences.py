"""Which sentences a language model was built from, so that scoring can tell them from new ones.

Their hashes are comments at the top of the ARPA file, and so go wherever it is copied.
"""

import base64
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

_PREFIX = "# sentence hashes: "
_HASHES_PER_LINE = 1500
_PLAIN = TextConfig()


def sentence_hash(sentence: str) -> int:
    """Blind to case, punctuation and spaces, which the two normalisers may treat differently."""
    letters = normalize(sentence, _PLAIN).replace(" ", "").replace("ı", "i")
    return int.from_bytes(hashlib.blake2b(letters.encode(errors="ignore"), digest_size=8).digest())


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
