"""Another run's --test_output_file, matched with this run's utterances."""

import collections
import logging
import os
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Postfix

from deepspeech_tf.data.layouts.column_mapping import column_name
from deepspeech_tf.data.layouts.delimited import SEPARATORS, split_quoted, split_rows
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.tables import without_formula_guards
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

log = logging.getLogger(__name__)

_COLUMNS = {"audio", "reference", "hypothesis"}


def read_other_run(path: str, utterances: Sequence[Utterance], text: TextConfig) -> dict[int, str]:
    """The other run's hypothesis for each of `utterances` that it has, by index.

    Rows match by the audio file's name, their start and their reference, so the corpus may have
    moved. The other run's text goes through this run's normaliser.
    """
    hypotheses = collections.defaultdict(list)
    for row in _rows(path):
        key = os.path.basename(row["audio"]), normalize(row["reference"], text)
        hypotheses[key].append((row, normalize(row["hypothesis"], text)))
    found = {}
    for index, utterance in enumerate(utterances):
        if rivals := hypotheses[os.path.basename(utterance.audio), utterance.text]:
            nearest = min(rivals, key=lambda rival: _distance(rival[0], utterance))
            if _distance(nearest[0], utterance)[0] < 0.01:
                rivals.remove(nearest)
                found[index] = nearest[1]
    if not found:
        raise UserError(
            f"--compare_with={path} has none of these utterances: give the --test_output_file of "
            "a run on the same --test_files."
        )
    if len(found) < len(utterances):
        log.warning(
            "%s lacks %d of the %d utterances, or has other references for them. The comparison "
            "is of the rest.",
            *(path, len(utterances) - len(found), len(utterances)),
        )
    return found


def _distance(row: dict[str, str], utterance: Utterance) -> tuple[float, int]:
    """How far apart they start, and then how little the ends of their paths agree."""
    try:
        offset = float(row.get("offset", "").replace(",", ".") or 0)
    except ValueError:
        offset = float("inf")
    shared = Postfix.similarity(row["audio"], utterance.audio)
    return round(abs(offset - (utterance.offset or 0)), 2), -shared


def _rows(path: str) -> Iterator[dict[str, str]]:
    lines = read_lines(path)
    for _, line in lines:
        for separator in SEPARATORS:
            names = [column_name(cell) for cell in split_quoted(line, separator) or ()]
            if not set(names) >= _COLUMNS:
                continue
            for number, cells, fault in split_rows(lines, separator, len(names), is_quoted=True):
                if fault:
                    raise UserError(f"{path}:{number}: {fault.reason}: {fault.cure}.")
                cells = [*map(without_formula_guards, cells), *[""] * len(names)]
                yield dict(zip(names, cells, strict=False))
            return
    raise UserError(
        f"--compare_with={path} has no columns audio, reference and hypothesis: give the file "
        "that `evaluate --test_output_file` wrote."
    )
