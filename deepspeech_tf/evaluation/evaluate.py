"""Scoring a checkpoint or an export on test data."""

import collections
import logging
import os
from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Postfix

from deepspeech_tf.acoustic import AcousticModel, open_model
from deepspeech_tf.data.corpus import read_rows
from deepspeech_tf.data.layouts.column_mapping import column_name
from deepspeech_tf.data.layouts.delimited import SEPARATORS, split_quoted, split_rows
from deepspeech_tf.data.rejections import log_skipped_rows
from deepspeech_tf.data.screening import Corpus, screen
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.lm.sentences import built_from
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.reports import html_page, json_report, write_utterance_csv
from deepspeech_tf.evaluation.results import Evaluation, Leak, UtteranceResult
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.storage.atomic import write_text
from deepspeech_tf.storage.tables import without_formula_guards, write_json
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed

log = logging.getLogger(__name__)

_MOST_CELLS = 25_000_000
_COLUMNS = {"audio", "reference", "hypothesis"}


def evaluate(config: EvaluateConfig) -> Evaluation:
    """Transcribe `config.test_files` with the model, and write the reports asked for."""
    return evaluate_set(config, "test")


def evaluate_set(config: EvaluateConfig, wanted: str) -> Evaluation:
    """Of a manifest that holds several sets, the `wanted` one is scored."""
    model = open_model(config.checkpoint_dir, config.export_dir)
    spec, config = model.spec, config.over(model.decoder)
    decoder = spec.decoder(config)
    corpus = read_scoring_set(config.test_files, config, spec.text, wanted)
    rows, others = corpus.utterances, {}
    if config.compare_with:
        others = read_other_run(config.compare_with, rows, spec.text)
    leaks = find_leaks(model, config.lm_path, rows)
    emitted = model.over_rows(rows, config.batch_size, config.encoder_cache_dir)
    results = {
        n: UtteranceResult.compare(
            rows[n], decoder.best_text(p), text_loss(p, rows[n].text, spec.alphabet), leaks[n]
        )
        for n, p in emitted
    }
    evaluation = Evaluation.of(model.step, results, others, corpus)
    if config.report_file:
        write_json(config.report_file, json_report(evaluation, config))
    if config.test_output_file:
        write_utterance_csv(config.test_output_file, evaluation)
    if config.html_file:
        write_text(config.html_file, html_page(evaluation, config, spec.model.audio_sample_rate))
    return evaluation


def text_loss(log_probs: np.ndarray, text: str, labels: Tokenizer) -> float | None:
    return None if labels.unknown(text) else ctc_loss(log_probs, labels.encode(text), labels.blank)


def ctc_loss(log_probs: np.ndarray, labels: Sequence[int], blank: int) -> float | None:
    """Of [frames, classes]. None if the labels do not fit, or if it would take over a second."""
    if frames_needed(labels) > len(log_probs) or len(labels) * len(log_probs) > _MOST_CELLS:
        return None
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    skip_costs = np.where(np.r_[False, False, states[2:] != states[:-2]][: len(states)], 0, -np.inf)
    # Two entries that nothing reaches stand before the first state.
    totals = np.full(len(states) + 2, -np.inf)
    totals[2:4] = log_probs[0, states[:2]]
    for frame in log_probs[1:]:
        reached = np.logaddexp(np.logaddexp(totals[2:], totals[1:-1]), totals[:-2] + skip_costs)
        totals[2:] = reached + frame[states]
    return -float(np.logaddexp(*totals[-2:]))


def read_scoring_set(
    paths: Sequence[str], config: TranscriptConfig, text: TextConfig, wanted: str
) -> Corpus:
    """Every row of the `wanted` set that has a transcript and readable audio."""
    corpus = screen(read_rows(paths, config, wanted), config, text)
    log_skipped_rows(corpus, wanted)
    if not corpus.utterances:
        raise UserError(
            f"{', '.join(paths)} has no utterance with readable audio and a transcript: "
            "`deepspeech-tf check` says why of each row."
        )
    return corpus


def find_leaks(model: AcousticModel, lm_path: str | None, rows: Sequence[Utterance]) -> list[Leak]:
    in_lm = built_from(lm_path, [row.text for row in rows]) if lm_path else [False] * len(rows)
    return list(map(Leak, model.trained_on().covers(rows), in_lm))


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
