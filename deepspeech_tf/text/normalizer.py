"""The one normaliser behind the alphabet, training, language-model text and scoring.

Models store its settings and not its code, so what it does to a text must never change. A new rule
needs a new setting.
"""

import functools
import re
import unicodedata
from collections.abc import Callable

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.settings import TextConfig

# Invisible, yet part of the spelling in Persian, the Indic scripts and Mongolian.
_JOINERS = "\u200c\u200d\u180e"
_CURLY_APOSTROPHES = "\u2018\u2019"
_TURKISH_CAPITALS, _TURKISH_SMALLS = str.maketrans("Iİ", "ıi"), str.maketrans("ıi", "Iİ")
_OUTER_APOSTROPHES = re.compile(r"(?<![^\s'])'|'(?![^\s'])")
# Doubled angle brackets are quotation marks, and a long passage in brackets was probably spoken.
SQUARE_TAG = re.compile(r"\[[^\[\]]{1,50}\]")
_TAGS = {
    "[]": SQUARE_TAG.pattern,
    "{}": r"\{[^{}]{1,50}\}",
    "<>": r"<(?<!<<)(?!\s)[^<>]{1,50}(?<!\s)>(?!>)",
    "+": r"\+\+\w{1,50}\+\+",
}
_MAX_PASSES = 20


def normalize(text: str, config: TextConfig) -> str:
    """`text` as a model spells it. Normalising twice changes nothing more."""
    tags, given = _tag_pattern(config.transcript_tags, config.kept_punctuation), text
    for _ in range(_MAX_PASSES):
        before, text = text, _respelt(text, config)
        text = _as_words(tags.sub(" ", text), config.kept_punctuation)
        # What one of these rules leaves behind can be a new case for another.
        if text == before or not (config.replacements or config.cased_letters or tags.search(text)):
            return text
        if len(text) > 1000 * len(given):
            break
    raise UserError(
        f"The replacements never finish with {given[:60]!r}, as their results keep forming new "
        "cases: correct the file of --replacements_path."
    )


def removed_from(text: str, config: TextConfig) -> tuple[list[str], list[str]]:
    """The tags and the punctuation marks that `normalize` takes out of `text`."""
    tags = _tag_pattern(config.transcript_tags, config.kept_punctuation)
    text = _respelt(text, config)
    found, text = tags.findall(text), tags.sub(" ", text)
    table = _punctuation_table(config.kept_punctuation)
    marks = [each for each in text if table[ord(each)] == " " != each]
    if "'" not in config.kept_punctuation:
        marks += _OUTER_APOSTROPHES.findall(text.translate(table))
    return found, marks


def without_tags(text: str, config: TextConfig) -> str:
    """`text` as it is just before its punctuation goes."""
    tags = _tag_pattern(config.transcript_tags, config.kept_punctuation)
    return tags.sub(" ", _respelt(text, config))


def cased(text: str, config: TextConfig) -> str:
    """`text` composed, without invisible marks, and in the model's case."""
    text = unicodedata.normalize("NFC", text.translate(_WITHOUT_INVISIBLES))
    if config.text_casing == "keep":
        return text
    is_turkish = config.text_casing == "turkish"
    if config.cased_letters:
        text = text.translate(_case_table(config.cased_letters, is_turkish))
    else:
        text = (text.translate(_TURKISH_CAPITALS) if is_turkish else text).lower()
    # Some accents compose with a small letter but not with its capital.
    return unicodedata.normalize("NFC", text)


@functools.cache
def replacer(replacements: tuple[tuple[str, str], ...]) -> Callable[[str], str]:
    """Replaces from left to right, the longest spelling first."""
    new_of = dict(replacements)
    pattern = re.compile("|".join(map(re.escape, sorted(new_of, key=len, reverse=True))))
    return functools.partial(pattern.sub, lambda match: new_of[match[0]])


def is_tag(text: str) -> bool:
    return bool(_tag_pattern("remove", "").fullmatch(text))


@functools.cache
def _tag_pattern(rule: str, kept: str) -> re.Pattern[str]:
    """A bracket that the language spells with opens no tag."""
    forms = [form for marks, form in _TAGS.items() if not {*marks} & {*kept}]
    return re.compile("|".join(forms) if forms and rule == "remove" else r"\A(?!)")


def _respelt(text: str, config: TextConfig) -> str:
    text = cased(text, config)
    return replacer(config.replacements)(text) if config.replacements else text


def _as_words(text: str, kept: str) -> str:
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


@functools.cache
def _case_table(letters: str, is_turkish: bool) -> _Translation:
    def replace(character: str) -> str:
        small = (character.translate(_TURKISH_CAPITALS) if is_turkish else character).lower()
        capital = (character.translate(_TURKISH_SMALLS) if is_turkish else character).upper()
        listed = (form for form in (character, small, capital) if {*form} <= {*letters})
        usual = capital if letters.isupper() else small
        return next(listed, usual if len(usual) == 1 else character)

    return _Translation(replace)
