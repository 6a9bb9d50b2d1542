"""From the text flags, their files and the training text to the settings that a model stores."""

import dataclasses
import itertools
import logging
import unicodedata
from collections.abc import Iterable

from deepspeech_tf.config.corpus import CorpusConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.alphabet_file import read_alphabet
from deepspeech_tf.text.normalizer import without_tags
from deepspeech_tf.text.replacements_file import read_replacements

log = logging.getLogger(__name__)

_TURKIC_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyzçğıöşüâîûəäêñŋţțșū")
# An alphabet of many languages has the Turkish letters too, and must not get their casing.
_MAX_STRAY_LETTERS = 4
# Turkish and Azeri leave the dot off about one i in three. Names in other text come nowhere near.
_TURKISH_SHARE = 0.15
# Marks that some languages spell with, and the script in which they do: a colon also parts
# Ethiopic words, and a middle dot Chinese names.
_SPELLING_MARKS = {"·": "LATIN", ":": "LATIN", "་": "TIBETAN", "״": "HEBREW"}
_TEXTS_TO_JUDGE_BY = 100_000


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How transcripts are normalised, and the alphabet that they must fit, if one is given."""

    text: TextConfig
    alphabet: Alphabet | None = None


def choose_spelling(
    config: CorpusConfig,
    texts: Iterable[str] = (),
    saved: TextConfig | None = None,
    source: TextConfig | None = None,
) -> Spelling:
    """A new run learns from its `texts` what the flags leave open.

    `saved` is of the model being resumed, and `source` of the one that --init_from names.
    """
    sample = "\n".join(itertools.islice(texts, 0 if saved else _TEXTS_TO_JUDGE_BY))
    written = unicodedata.normalize("NFC", sample)
    path = config.alphabet_config_path
    alphabet = read_alphabet(path, config.text_encoding) if path else None
    characters = "".join(dict.fromkeys("".join(alphabet.symbols))) if alphabet else ""
    earlier = saved or source or TextConfig()

    casing, letters = config.text_casing or earlier.text_casing, ""
    if alphabet and not saved:
        casing = config.text_casing or ("turkish" if _is_turkic(characters) else "lower")
        if not config.text_casing and characters != characters.lower():
            letters = "".join(each for each in characters if each.lower() != each.upper())
    elif casing == earlier.text_casing:
        letters = earlier.cased_letters
    is_open = casing == "lower" and not (config.text_casing or letters)
    if is_open and (not alphabet or "ı" in characters) and _looks_turkish(written):
        casing = "turkish"

    kept = config.kept_punctuation
    if not (saved and kept == saved.kept_punctuation):
        kept += "".join(each for each in characters if _is_mark(each) and each not in kept)
    if saved and saved.kept_punctuation.startswith(kept):
        # The run's first command gave these, and its text added the rest.
        added = saved.kept_punctuation.removeprefix(kept)
        kept += added if {*added} <= _SPELLING_MARKS.keys() else ""

    text = TextConfig(
        text_casing=casing,
        kept_punctuation=kept,
        transcript_tags=config.transcript_tags or earlier.transcript_tags,
        cased_letters=letters,
        replacements=earlier.replacements,
    )
    if config.replacements_path:
        pairs = read_replacements(config.replacements_path, text, config.text_encoding)
        text = dataclasses.replace(text, replacements=pairs)
    if not alphabet:
        text = _with_spelling_marks(text, written)
    if not saved:
        _announce(config, text, "alphabet file" if alphabet else "training text")
    return Spelling(text, alphabet)


def _looks_turkish(written: str) -> bool:
    dotless, common = (sum(map(written.count, letters)) for letters in ("ıİ", "iI"))
    return dotless > _TURKISH_SHARE * common


def _with_spelling_marks(text: TextConfig, written: str) -> TextConfig:
    """Also keep each listed mark that mostly stands between letters."""
    marks = [mark for mark in _SPELLING_MARKS if mark not in text.kept_punctuation]
    if not any(mark in written for mark in marks):
        return text
    written, kept = f" {without_tags(written, text)} ", text.kept_punctuation
    for mark in marks:
        pieces = written.split(mark)
        inside = sum(
            _is_letter(before[-1:], mark) and _is_letter(after[:1], mark)
            for before, after in itertools.pairwise(pieces)
        )
        kept += mark if 2 * inside > len(pieces) - 1 else ""
    return dataclasses.replace(text, kept_punctuation=kept)


def _is_letter(character: str, mark: str) -> bool:
    """Of a script that spells with `mark`. Accents count, and apostrophes for glottal stops."""
    name = unicodedata.name(character, "") if character else ""
    kinds = _SPELLING_MARKS[mark], "COMBINING", "MODIFIER LETTER"
    is_letter = name.startswith(kinds) and unicodedata.category(character)[0] in "LM"
    return is_letter or character in ("'", "’")


def _is_turkic(characters: str) -> bool:
    letters = {each for each in characters.replace("İ", "i").lower() if each.isalpha()}
    has_both = {"ı", "i"} <= {*characters} or {"I", "İ"} <= {*characters}
    return has_both and "ş" in letters and len(letters - _TURKIC_LETTERS) <= _MAX_STRAY_LETTERS


def _is_mark(character: str) -> bool:
    """Whether the normaliser would take it for punctuation, or for the edge of a tag."""
    return unicodedata.category(character).startswith("P") or character in "<>"


def _announce(config: CorpusConfig, text: TextConfig, cause: str) -> None:
    choices = {
        "Turkish casing": text.text_casing == "turkish" and not config.text_casing,
        "its capitals": text.cased_letters,
        " ".join(text.kept_punctuation): text.kept_punctuation != config.kept_punctuation,
    }
    if made := [name for name, is_made in choices.items() if is_made]:
        log.info("As the %s asks, the text is spelt with: %s", cause, " and ".join(made))
