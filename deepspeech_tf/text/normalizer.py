"""The one normaliser behind the alphabet, training, language-model text and scoring.

Models store its settings and not its code, so what it does to a text must never change.
"""

import functools
import re
import unicodedata
from collections.abc import Callable

from deepspeech_tf.config.model import TextConfig

# Invisible, yet part of the spelling in Persian, the Indic scripts and Mongolian.
_JOINERS = "\u200c\u200d\u180e"
_CURLY_APOSTROPHES = "\u2018\u2019"
_TURKISH_CAPITALS = str.maketrans("Iİ", "ıi")
_OUTER_APOSTROPHES = re.compile(r"(?<![^\s'])'|'(?![^\s'])")


def normalize(text: str, config: TextConfig) -> str:
    """`text` as a model spells it. Normalising twice changes nothing more."""
    kept = config.kept_punctuation
    text = unicodedata.normalize("NFC", text.translate(_WITHOUT_INVISIBLES))
    if config.text_casing == "turkish":
        text = text.translate(_TURKISH_CAPITALS)
    if config.text_casing != "keep":
        # Some accents compose with a small letter but not with its capital.
        text = unicodedata.normalize("NFC", text.lower())
    text = text.translate(_punctuation_table(kept))
    if "'" in text and "'" not in kept:
        text = _OUTER_APOSTROPHES.sub(" ", text)
    words = text.split()
    if not text.isascii():
        cannot_begin = _JOINERS if "'" in kept else _JOINERS + "'"
        words = [stripped for word in words if (stripped := word.lstrip(cannot_begin))]
    return " ".join(words)


class _Translation(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = self._replace(chr(code))
        return self[code]


def _unless_invisible(character: str) -> str:
    if character.isspace() or character in _JOINERS:
        return character
    is_variation_selector = "\ufe00" <= character <= "\ufe0f"
    if is_variation_selector or unicodedata.category(character) in ("Cc", "Cf", "Cs"):
        return ""
    return character


_WITHOUT_INVISIBLES = _Translation(_unless_invisible)


@functools.cache
def _punctuation_table(kept: str) -> _Translation:
    kept = unicodedata.normalize("NFC", kept) + "'"

    def replace(character: str) -> str:
        if character in kept or not unicodedata.category(character).startswith("P"):
            return character
        return "'" if character in _CURLY_APOSTROPHES else " "

    return _Translation(replace)
