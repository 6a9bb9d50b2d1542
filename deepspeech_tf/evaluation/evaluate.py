"""Scoring a checkpoint or an export on test data."""

from deepspeech_tf.config.evaluation import EvaluateConfig
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.evaluation.acoustic_models import AcousticModel, BestCheckpoint, NewestExport
from deepspeech_tf.evaluation.html_page import html_page
from deepspeech_tf.evaluation.other_run import read_other_run
from deepspeech_tf.evaluation.reports import json_report, write_utterance_csv
from deepspeech_tf.evaluation.results import Comparison, Evaluation, UtteranceResult
from deepspeech_tf.evaluation.scoring_set import find_leaks, listen, read_scoring_set
from deepspeech_tf.files import write_json, write_text


def evaluate(config: EvaluateConfig) -> Evaluation:
    """Transcribe `config.test_files` with the model, and write the reports asked for."""
    return evaluate_set(config, "test")


def evaluate_set(config: EvaluateConfig, wanted: str) -> Evaluation:
    """Of a manifest that holds several sets, the `wanted` one is scored."""
    model: AcousticModel = NewestExport(config) if config.export_dir else BestCheckpoint(config)
    spec, config = model.spec, config.over(model.decoder)
    decoder = Decoder(spec.alphabet, spec.model.frame_seconds, config, spec.text)
    corpus = read_scoring_set(config.test_files, config, spec.text, wanted)
    utterances, skipped = corpus.utterances, len(corpus.rejected)
    others = {}
    if config.compare_with:
        others = read_other_run(config.compare_with, utterances, spec.text)
    leaks = find_leaks(model, config.lm_path, utterances)
    results = {
        n: UtteranceResult.compare(utterances[n], decoder.best_text(log_probs), loss, leaks[n])
        for n, log_probs, loss in listen(model, utterances)
    }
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
