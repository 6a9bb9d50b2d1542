"""A CMU-style pronunciation lexicon: a word, then its phonemes, on each line."""

import dataclasses
import re
from pathlib import Path

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """The first pronunciation of each normalised word."""

    pronunciations: dict[str, tuple[str, ...]]

    @property
    def phonemes(self) -> Alphabet:
        return Alphabet.from_texts(self.pronunciations.values())

    def pronounce(self, text: str) -> list[str] | None:
        """The phonemes of normalised text, or None if one of its words is missing."""
        try:
            return [phoneme for word in text.split() for phoneme in self.pronunciations[word]]
        except KeyError:
            return None


def read_lexicon(path: str | Path, text: TextConfig, encoding: str | None = None) -> Lexicon:
    as_spelt: dict[str, tuple[str, ...]] = {}
    respelt: dict[str, tuple[str, ...]] = {}
    for number, line in read_lines(path, encoding):
        fields = re.sub(r"\s#\s.*", "", line).split()
        if not fields or fields[0].startswith(";;;") or fields[0] == "#":
            continue
        if len(fields) == 1:
            raise UserError(
                f"{path}:{number}: {fields[0]!r} has no phonemes: add them, or remove it."
            )
        spelling = re.sub(r"\(\d+\)$", "", fields[0])
        word = normalize(spelling, text)
        # An entry such as "A." must not shadow the entry "A".
        entries = as_spelt if len(word) == len(spelling) else respelt
        entries.setdefault(word, tuple(fields[1:]))
    if not as_spelt and not respelt:
        raise UserError(
            f"--lexicon_path={path} has no entries: write a word and its phonemes a line."
        )
    return Lexicon(respelt | as_spelt)
