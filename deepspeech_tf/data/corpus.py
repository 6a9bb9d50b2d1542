"""Reading any list of corpora, each in the layout that its content shows."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.audio.sources import split_reference
from deepspeech_tf.data.layouts.annotations.reading import TIERED_SUFFIXES
from deepspeech_tf.data.layouts.folders import read_folder
from deepspeech_tf.data.layouts.manifests import read_manifest
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.shards import names_shards
from deepspeech_tf.data.utterance import LeftOut
from deepspeech_tf.errors import UserError
from deepspeech_tf.outputs import Output, files_read, refuse_overwriting

log = logging.getLogger(__name__)


def read_corpus(paths: Iterable[str | Path], config: ReadingConfig) -> Iterator[Row]:
    """Every row in order, with its text as written. No audio is decoded.

    A fault of one row gives a Rejection; a fault of a whole file raises UserError.
    """
    outputs = [each for each in config.outputs if os.path.isfile(each.path)]
    for path in map(str, paths):
        if not (os.path.exists(path) or names_shards(path)):
            raise UserError(f"{path} does not exist: give the path of a manifest or a folder.")
        rows = (read_folder if os.path.isdir(path) else read_manifest)(path, config)
        if outputs:
            rows = _protected(rows, outputs)
        if (first := next(rows, None)) is None:
            raise UserError(f"{path} lists no recordings: add some, or leave it out.")
        has_tiers = not config.tier
        for row in itertools.chain([first], rows):
            has_tiers = has_tiers or row.file.lower().endswith(TIERED_SUFFIXES)
            yield row
        if not has_tiers:
            # Not an error, because the flag may be meant for another of the corpora.
            log.warning("%s has no ELAN or TextGrid file, so --tier does not apply to it.", path)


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
