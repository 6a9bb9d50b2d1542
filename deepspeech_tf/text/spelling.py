"""From the text flags, and the files that they name, to the settings that a model stores."""

import dataclasses
import logging
import unicodedata

from deepspeech_tf.config.corpus import CorpusConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.alphabet_file import read_alphabet
from deepspeech_tf.text.replacements_file import read_replacements

log = logging.getLogger(__name__)

_TURKIC_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyzçğıöşüâîûəäêñŋţțșū")
# An alphabet of many languages has the Turkish letters too, and must not get their casing.
_MAX_STRAY_LETTERS = 4


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How transcripts are normalised, and the alphabet that they must fit, if one is given."""

    text: TextConfig
    alphabet: Alphabet | None = None


def choose_spelling(
    config: CorpusConfig, saved: TextConfig | None = None, source: TextConfig | None = None
) -> Spelling:
    """`saved` is of the model being resumed, and `source` of the one that --init_from names."""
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

    kept = config.kept_punctuation
    if not (saved and kept == saved.kept_punctuation):
        kept += "".join(each for each in characters if _is_mark(each) and each not in kept)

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
    if alphabet and not saved:
        _announce(config, text)
    return Spelling(text, alphabet)


def _is_turkic(characters: str) -> bool:
    letters = {each for each in characters.replace("İ", "i").lower() if each.isalpha()}
    has_both = {"ı", "i"} <= {*characters} or {"I", "İ"} <= {*characters}
    return has_both and "ş" in letters and len(letters - _TURKIC_LETTERS) <= _MAX_STRAY_LETTERS


def _is_mark(character: str) -> bool:
    """Whether the normaliser would take it for punctuation, or for the edge of a tag."""
    return unicodedata.category(character).startswith("P") or character in "<>"


def _announce(config: CorpusConfig, text: TextConfig) -> None:
    choices = {
        "Turkish casing": text.text_casing == "turkish" and not config.text_casing,
        "its capitals": text.cased_letters,
        " ".join(text.kept_punctuation): text.kept_punctuation != config.kept_punctuation,
    }
    if made := [name for name, is_made in choices.items() if is_made]:
        log.info("As the alphabet file asks, the text is spelt with: %s", " and ".join(made))
