"""From the text flags, their files and the training text to the settings that a model stores."""

import dataclasses
import itertools
import logging
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from deepspeech_tf.data.settings import CorpusConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import cased, is_tag, replacer, without_tags
from deepspeech_tf.text.settings import TextConfig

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
MAX_LABEL_LENGTH = 10
MAX_REPLACEMENTS = 10_000
MAX_SPELLING_LENGTH = 100

# The first of these that a line has parts it, so that the later ones can be replaced.
_SEPARATORS = [*map(re.compile, ("→|->|=>", "\t", " = ", r"(?<=\S)[,;] +", " +", "[,;=]"))]
_COMMENT = re.compile(r"^#(?!\s*(→|->|=>|\t)).*|\s#\s.*")
_HEADERS = (["from", "to"], ["old", "new"], ["source", "target"], ["variant", "replacement"])


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How transcripts are normalised, and the alphabet that they must fit, if one is given."""

    text: TextConfig
    alphabet: Alphabet | None = None


def choose_spelling(
    config: CorpusConfig, texts: Iterable[str] = (), defaults: TextConfig | None = None
) -> Spelling:
    """What the flags leave open is learnt from the alphabet file, `defaults` and `texts`."""
    written = unicodedata.normalize("NFC", "\n".join(itertools.islice(texts, _TEXTS_TO_JUDGE_BY)))
    alphabet, characters = _given_alphabet(config)
    text = _with_flags(defaults or TextConfig(), config, characters)
    casing, letters = text.text_casing, text.cased_letters
    if alphabet:
        casing, letters = (
            config.text_casing or ("turkish" if _is_turkic(characters) else "lower"),
            "",
        )
        if not config.text_casing and characters != characters.lower():
            letters = "".join(each for each in characters if each.lower() != each.upper())
    is_open = casing == "lower" and not (config.text_casing or letters)
    if is_open and (not alphabet or "ı" in characters) and _looks_turkish(written):
        casing = "turkish"
    text = dataclasses.replace(text, text_casing=casing, cased_letters=letters)
    text = _with_replacements(text, config)
    if not alphabet:
        text = _with_spelling_marks(text, written)
    _announce(config, text, "alphabet file" if alphabet else "training text")
    return Spelling(text, alphabet)


def restated_spelling(config: CorpusConfig, stored: TextConfig) -> Spelling:
    """`stored`, changed only by a flag that contradicts it. Nothing is learnt from the text."""
    alphabet, characters = _given_alphabet(config)
    is_same = config.kept_punctuation == stored.kept_punctuation
    text = _with_flags(stored, config, "" if is_same else characters)
    # The run's first command gave these marks, and its text added the rest.
    added = stored.kept_punctuation.removeprefix(text.kept_punctuation)
    if stored.kept_punctuation.startswith(text.kept_punctuation) and {*added} <= {*_SPELLING_MARKS}:
        text = dataclasses.replace(text, kept_punctuation=stored.kept_punctuation)
    return Spelling(_with_replacements(text, config), alphabet)


def _given_alphabet(config: CorpusConfig) -> tuple[Alphabet | None, str]:
    """That of --alphabet_config_path, and the characters of its labels."""
    if not config.alphabet_config_path:
        return None, ""
    alphabet = read_alphabet(config.alphabet_config_path, config.text_encoding)
    return alphabet, "".join(dict.fromkeys("".join(alphabet.symbols)))


def _with_flags(text: TextConfig, config: CorpusConfig, characters: str) -> TextConfig:
    """The marks among an alphabet's `characters` are kept too."""
    casing, kept = config.text_casing or text.text_casing, config.kept_punctuation
    return TextConfig(
        text_casing=casing,
        kept_punctuation=kept + "".join(c for c in characters if _is_mark(c) and c not in kept),
        transcript_tags=config.transcript_tags or text.transcript_tags,
        cased_letters=text.cased_letters if casing == text.text_casing else "",
        replacements=text.replacements,
    )


def _with_replacements(text: TextConfig, config: CorpusConfig) -> TextConfig:
    if not config.replacements_path:
        return text
    pairs = read_replacements(config.replacements_path, text, config.text_encoding)
    return dataclasses.replace(text, replacements=pairs)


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


def read_replacements(
    path: str | Path, config: TextConfig, encoding: str | None = None
) -> tuple[tuple[str, str], ...]:
    """Each pair, cased as `config` cases the text that it will apply to."""
    found: dict[str, tuple[str, int]] = {}
    for number, line in read_lines(path, encoding):
        sides = _sides(_COMMENT.sub("", line).strip(" "))
        if not any(sides) or (not found and [side.lower() for side in sides] in _HEADERS):
            continue
        sides = [cased(side, config) for side in sides]
        is_list = ", " in sides[0]
        if len(sides) != 2 or not sides[0] or is_list or max(map(len, sides)) > MAX_SPELLING_LENGTH:
            raise UserError(
                f"{path}:{number}: {line[:40]!r} is not a replacement: write one OLD -> NEW, each "
                f"of at most {MAX_SPELLING_LENGTH} characters."
            )
        old, new = sides
        earlier, earlier_line = found.setdefault(old, (new, number))
        if earlier != new:
            raise UserError(
                f"{path}:{number}: line {earlier_line} replaces {old!r} too: remove one."
            )
        if len(found) > MAX_REPLACEMENTS:
            raise UserError(f"{path} has over {MAX_REPLACEMENTS:,} replacements: remove some.")
    pairs = tuple((old, new) for old, (new, _) in found.items())
    replace = replacer(pairs)
    for new, number in found.values():
        if (again := replace(new)) != new:
            raise UserError(
                f"{path}:{number}: the result {new!r} would be replaced in its turn, by {again!r}: "
                f"write the final spelling here, or protect it with the line {new} -> {new}."
            )
    return pairs


def _sides(line: str) -> list[str]:
    separator = next((each for each in _SEPARATORS if each.search(line)), None)
    sides = [side.strip() for side in separator.split(line)] if separator else [line]
    # A spreadsheet pads its rows with empty cells.
    while len(sides) > 2 and not sides[-1]:
        sides.pop()
    return [re.sub(r'^"(.*)"$', r"\1", side) for side in sides]
