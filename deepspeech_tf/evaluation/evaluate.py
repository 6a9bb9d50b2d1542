"""Scoring a checkpoint on test data."""

from deepspeech_tf.artifacts.checkpoints import read_best
from deepspeech_tf.config.evaluation import EvaluateConfig
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.evaluation.html_page import html_page
from deepspeech_tf.evaluation.other_run import read_other_run
from deepspeech_tf.evaluation.reports import json_report, write_utterance_csv
from deepspeech_tf.evaluation.results import Comparison, Evaluation, UtteranceResult
from deepspeech_tf.evaluation.scoring_set import read_scoring_set, run_acoustic_model
from deepspeech_tf.files import write_json, write_text


def evaluate(config: EvaluateConfig) -> Evaluation:
    """Transcribe `config.test_files` with the best checkpoint, and write the reports asked for."""
    checkpoint = read_best(config.checkpoint_dir)
    spec = checkpoint.spec
    decoder = Decoder(spec.alphabet, spec.model.frame_seconds, config, spec.text)
    utterances, skipped = read_scoring_set(config.test_files, config, spec.text)
    others = {}
    if config.compare_with:
        others = read_other_run(config.compare_with, utterances, spec.text)
    results = {
        index: UtteranceResult.compare(utterances[index], decoder.best_text(log_probs), loss)
        for index, log_probs, loss in run_acoustic_model(checkpoint, config, utterances)
    }
    pairs = tuple(
        (results[index], UtteranceResult.compare(utterances[index], hypothesis, None))
        for index, hypothesis in others.items()
        if index in results
    )
    evaluation = Evaluation(
        step=checkpoint.step,
        skipped=skipped + len(utterances) - len(results),
        results=tuple(results[index] for index in sorted(results)),
        comparison=Comparison(pairs) if pairs else None,
    )
    if config.report_file:
        write_json(config.report_file, json_report(evaluation, config))
    if config.test_output_file:
        write_utterance_csv(config.test_output_file, evaluation)
    if config.html_file:
        write_text(config.html_file, html_page(evaluation, config, spec.model.audio_sample_rate))
    return evaluation
