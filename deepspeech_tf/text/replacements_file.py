"""A file of spelling variants: on each line a spelling, then what is written in its place."""

import re
from pathlib import Path

from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import cased, replacer

MAX_REPLACEMENTS = 10_000
MAX_SPELLING_LENGTH = 100

# The first of these that a line has parts it, so that the later ones can be replaced.
_SEPARATORS = [*map(re.compile, ("→|->|=>", "\t", " = ", r"(?<=\S)[,;] +", " +", "[,;=]"))]
_COMMENT = re.compile(r"^#(?!\s*(→|->|=>|\t)).*|\s#\s.*")
_HEADERS = (["from", "to"], ["old", "new"], ["source", "target"], ["variant", "replacement"])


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
