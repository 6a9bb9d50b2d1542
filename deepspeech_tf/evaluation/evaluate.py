"""Scoring a checkpoint or an export on test data."""

from collections.abc import Sequence

import numpy as np

from deepspeech_tf.acoustic import AcousticModel, open_model
from deepspeech_tf.data.corpus import read_rows
from deepspeech_tf.data.rejections import log_skipped_rows
from deepspeech_tf.data.screening import Corpus, screen
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.lm.sentences import built_from
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.other_run import read_other_run
from deepspeech_tf.evaluation.reports import html_page, json_report, write_utterance_csv
from deepspeech_tf.evaluation.results import Comparison, Evaluation, Leak, UtteranceResult
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.storage.atomic import write_text
from deepspeech_tf.storage.tables import write_json
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.tokenizer import frames_needed

_MOST_CELLS = 25_000_000


def evaluate(config: EvaluateConfig) -> Evaluation:
    """Transcribe `config.test_files` with the model, and write the reports asked for."""
    return evaluate_set(config, "test")


def evaluate_set(config: EvaluateConfig, wanted: str) -> Evaluation:
    """Of a manifest that holds several sets, the `wanted` one is scored."""
    model = open_model(config.checkpoint_dir, config.export_dir)
    spec, config = model.spec, config.over(model.decoder)
    decoder = Decoder(spec.alphabet, spec.model.frame_seconds, config, spec.text)
    corpus = read_scoring_set(config.test_files, config, spec.text, wanted)
    utterances, skipped = corpus.utterances, len(corpus.rejected)
    others = {}
    if config.compare_with:
        others = read_other_run(config.compare_with, utterances, spec.text)
    leaks = find_leaks(model, config.lm_path, utterances)
    results = {}
    for n, log_probs in model.over_rows(utterances, config.batch_size, config.encoder_cache_dir):
        row, labels = utterances[n], spec.alphabet
        loss = (
            None
            if labels.unknown(row.text)
            else ctc_loss(log_probs, labels.encode(row.text), labels.blank)
        )
        results[n] = UtteranceResult.compare(row, decoder.best_text(log_probs), loss, leaks[n])
    pairs = tuple(
        (results[index], UtteranceResult.compare(utterances[index], hypothesis, None))
        for index, hypothesis in others.items()
        if index in results
    )
    evaluation = Evaluation(
        step=model.step,
        skipped=skipped + len(utterances) - len(results),
        results=tuple(results[index] for index in sorted(results)),
        comparison=Comparison(pairs) if pairs else None,
        left_out=len(corpus.left_out),
    )
    if config.report_file:
        write_json(config.report_file, json_report(evaluation, config))
    if config.test_output_file:
        write_utterance_csv(config.test_output_file, evaluation)
    if config.html_file:
        write_text(config.html_file, html_page(evaluation, config, spec.model.audio_sample_rate))
    return evaluation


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
