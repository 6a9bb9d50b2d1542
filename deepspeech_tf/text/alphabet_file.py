"""Mozilla DeepSpeech's alphabet.txt: one label a line, untrimmed, with # for comments."""

import unicodedata
from pathlib import Path

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import is_tag

MAX_LABEL_LENGTH = 10


def read_alphabet(path: str | Path, encoding: str | None = None) -> Alphabet:
    """The labels of the file, in its order."""
    line_of: dict[str, int] = {}
    for number, line in read_lines(path, encoding):
        if not line or line.startswith("#"):
            continue
        label = "#" if line == r"\#" else unicodedata.normalize("NFC", line)
        if len(label) > MAX_LABEL_LENGTH or (len(label) > 1 and label.split() != [label]):
            raise UserError(
                f"{path}:{number}: {label[:20]!r} is not one label: give one a line, of at most "
                f"{MAX_LABEL_LENGTH} characters, with no spaces in or around it."
            )
        if is_tag(label):
            raise UserError(
                f"{path}:{number}: {label!r} is a tag, and only letters are labels: remove it."
            )
        if line_of.setdefault(label, number) != number:
            raise UserError(
                f"{path}:{number}: the label {label!r} is also on line {line_of[label]}: "
                "remove one."
            )
    if not line_of:
        raise UserError(f"{path} lists no labels: give one a line, or drop --alphabet_config_path.")
    return Alphabet(tuple(line_of))
