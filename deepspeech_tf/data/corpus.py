"""Reading corpora in any layout, and which of their rows count."""

import functools
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from deepspeech_tf.data.audio.sources import split_reference
from deepspeech_tf.data.layouts.annotations.reading import TIERED_SUFFIXES
from deepspeech_tf.data.layouts.folders import read_folder
from deepspeech_tf.data.layouts.manifests import read_manifest
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.shards import names_shards
from deepspeech_tf.data.settings import ReadingConfig, TranscriptConfig
from deepspeech_tf.data.utterance import LeftOut, Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.startup import collector_paused
from deepspeech_tf.storage.outputs import Output, files_read, refuse_overwriting
from deepspeech_tf.text.settings import TextConfig

log = logging.getLogger(__name__)

_SET_NAME = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el(?:opment)?)?|val(?:id(?:ation)?)?)"
    r"|(?P<test>test(?:ing)?)|(?P<eval>eval(?:uation)?))(?:set)?(?![a-z])"
)
_WORD = re.compile(r"\w")
_PLACEHOLDER = "the text is a placeholder", "transcribe it, or change --placeholders"
_MODEL_LABELLED = "a model wrote the text", "score only what a person has transcribed"

Corpora = list[tuple[str, list[Row]]]
"""Each corpus's path with its rows, whose audio has not been decoded."""


def read_corpus(paths: Iterable[str | Path], config: ReadingConfig) -> Iterator[Row]:
    """Every row in order, with its text as written. No audio is decoded.

    A fault of one row gives a Rejection; a fault of a whole file raises UserError.
    """
    outputs = [each for each in config.outputs if os.path.isfile(each.path)]
    for path in map(str, paths):
        require_existing(path)
        rows = (read_folder if os.path.isdir(path) else read_manifest)(path, config)
        if outputs:
            rows = _protected(rows, outputs)
        if (first := next(rows, None)) is None:
            raise UserError(f"{path} lists no recordings: add some, or leave it out.")
        has_tiers = not config.tier
        for row in itertools.chain([first], rows):
            has_tiers = has_tiers or _may_have_tiers(row)
            yield row
        if not has_tiers:
            # Not an error, because the flag may be meant for another of the corpora.
            log.warning("%s has no ELAN or TextGrid file, so --tier does not apply to it.", path)


def require_existing(path: str) -> None:
    if not (os.path.exists(path) or names_shards(path)):
        raise UserError(f"{path} does not exist: give the path of a manifest or a folder.")


def _may_have_tiers(row: Row) -> bool:
    """ELAN's export is a text file with times."""
    name, is_timed = row.file.lower(), isinstance(row, Utterance) and row.offset is not None
    return name.endswith(TIERED_SUFFIXES) or (is_timed and name.endswith(".txt"))


def _protected(rows: Iterator[Row], outputs: list[Output]) -> Iterator[Row]:
    """`rows`, unless one of `outputs` would replace their audio or a file that they come from."""
    with files_read() as files:
        listed = list(rows)
    files.update(row.file for row in listed)
    files.update((split_reference(row.audio) or [row.audio])[0] for row in listed)
    refuse_overwriting(outputs, files, "a file of the corpus")
    return iter(listed)


def without_left_out(rows: Iterable[Row]) -> list[Row]:
    """For the commands that have no report to list them in."""
    rows = list(rows)
    if left_out := [row for row in rows if isinstance(row, LeftOut)]:
        log.info("%d rows are left out. The first: %s", len(left_out), left_out[0])
    return [row for row in rows if not isinstance(row, LeftOut)]


def read_rows(
    paths: Iterable[str | Path], config: TranscriptConfig, wanted: str | None = None
) -> Corpora:
    """Of a corpus that holds several sets, only the `wanted` one: "train", "dev" or "test"."""
    with collector_paused():
        corpora = [(str(path), list(read_corpus([path], config))) for path in paths]
    return [(path, _rows_of_set(path, rows, wanted)) for path, rows in corpora]


def sets_of(rows: Iterable[Row]) -> dict[str, str]:
    """The set of each `split` value of `rows`, or nothing if they are all in one."""
    return sets_named({row.split for row in rows})


def sets_named(names: Iterable[str]) -> dict[str, str]:
    """An empty name means "train", and one that names no set "unused"."""
    matches = {name: _SET_NAME.search(name.casefold()) for name in names}
    found = {name: match.lastgroup for name, match in matches.items() if match and match.lastgroup}
    # Kaldi's recipes test on "eval". Those that have a test set as well tune on it.
    meaning = {"eval": "dev" if "test" in found.values() else "test"}
    sets = {name: "unused" if name else "train" for name in matches}
    sets |= {name: meaning.get(kind, kind) for name, kind in found.items()}
    return sets if found and len({*sets.values()}) > 1 else {}


def _rows_of_set(path: str, rows: list[Row], wanted: str | None) -> list[Row]:
    if wanted and (sets := sets_of(rows)):
        if wanted not in sets.values():
            names = ", ".join(repr(name[:40]) for name in sorted(sets)[:9])
            raise UserError(
                f"{path} has the splits {names}, and no {wanted} set. `deepspeech-tf split` keeps "
                "the sets that it has, and makes the others."
            )
        rows, total = [row for row in rows if sets[row.split] == wanted], len(rows)
        log.info("Taking the %s set of %s: %d of its %d rows.", wanted, path, len(rows), total)
    return without_model_labels(rows) if wanted in ("dev", "test") else rows


def without_model_labels(rows: Iterable[Row]) -> list[Row]:
    """For a set that is scored."""
    return [
        LeftOut(row.file, row.line, row.audio, "model_labelled", *_MODEL_LABELLED)
        if isinstance(row, Utterance) and row.is_model_labelled
        else row
        for row in rows
    ]


def transcripts(corpora: Corpora) -> Iterable[str]:
    return (row.text for _, rows in corpora for row in rows if isinstance(row, Utterance))


def unless_placeholder(row: Row, config: TranscriptConfig, text: TextConfig) -> Row:
    """`row`, or why it is left out. Brackets that the model reads as speech make no placeholder."""
    if not isinstance(row, Utterance):
        return row
    spoken = "[{<" if text.transcript_tags == "read" else text.kept_punctuation
    anywhere, alone = _placeholder_patterns(config.placeholders, spoken)
    rest, count = alone.subn("", row.text)
    if anywhere.search(row.text) or (count and not _WORD.search(rest)):
        return LeftOut(row.file, row.line, row.audio, "placeholder", *_PLACEHOLDER)
    return row


@functools.cache
def _placeholder_patterns(patterns: tuple[str, ...], spoken: str) -> list[re.Pattern[str]]:
    """What spoils a row wherever it stands, and what is harmless beside words."""
    anywhere, alone = [], []
    for pattern in filter(None, patterns):
        form = re.escape(pattern).replace(r"\*", ".{0,500}?")
        if pattern[0] in "[{<":
            # Doubled angle brackets are quotation marks.
            alone += [] if pattern[0] in spoken else [rf"(?<!<)(?!<<){form}"]
        elif "*" in pattern or _WORD.search(pattern):
            start, end = (r"\b" if _WORD.match(pattern[at]) else "" for at in (0, -1))
            anywhere.append(start + form + end)
        else:
            alone.append(form)
    return [re.compile("|".join(each) or r"\A(?!)", re.I | re.S) for each in (anywhere, alone)]
