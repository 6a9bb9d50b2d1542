"""An evaluation for programs to read: JSON and CSV."""

import dataclasses
from typing import Any

from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.evaluation import EvaluateConfig
from deepspeech_tf.config.settings import part
from deepspeech_tf.evaluation.results import Comparison, Evaluation, Group, UtteranceResult
from deepspeech_tf.files import write_csv

FORMAT_VERSION = 1


def json_report(evaluation: Evaluation, config: EvaluateConfig) -> dict[str, Any]:
    count = config.report_count
    return {
        "format_version": FORMAT_VERSION,
        **_totals(evaluation),
        "trained_on": evaluation.trained_on,
        "in_language_model": evaluation.in_language_model,
        "held_out": evaluation.held_out and _totals(evaluation.held_out),
        "skipped": evaluation.skipped,
        "left_out": evaluation.left_out,
        "step": evaluation.step,
        "decoder": dataclasses.asdict(part(DecoderConfig, config)),
        "by_speaker": [{"speaker": g.name, **_figures(g)} for g in evaluation.by_speaker],
        "by_duration": [{"duration": g.name, **_figures(g)} for g in evaluation.by_duration],
        "confusions": [dataclasses.asdict(each) for each in evaluation.confusions[:count]],
        "character_confusions": [
            dataclasses.asdict(each) for each in evaluation.character_confusions[:count]
        ],
        "worst": [_row(result) for result in evaluation.worst[:count]],
        "comparison": evaluation.comparison and _comparison(evaluation.comparison, count),
    }


def _totals(evaluation: Evaluation) -> dict[str, Any]:
    return {
        **_figures(evaluation.total),
        "wer_interval": list(evaluation.wer_interval),
        "cer_interval": list(evaluation.cer_interval),
        "loss": evaluation.loss,
    }


def _comparison(comparison: Comparison, count: int) -> dict[str, Any]:
    return {
        "utterances": len(comparison.pairs),
        "wer": dataclasses.asdict(comparison.wer),
        "cer": dataclasses.asdict(comparison.cer),
        "changed": [
            _row(this) | {f"other_{key}": _row(other)[key] for key in ("hypothesis", "wer", "cer")}
            for this, other in comparison.changed[:count]
        ],
    }


def write_utterance_csv(path: str, evaluation: Evaluation) -> None:
    rows = (_row(result).values() for result in evaluation.results)
    write_csv(path, _row(evaluation.results[0]), rows)


def _figures(group: Group) -> dict[str, Any]:
    words, characters = group.word_errors, group.character_errors
    return {
        "wer": words.rate,
        "cer": characters.rate,
        "utterances": group.utterances,
        "words": words.reference_length,
        "characters": characters.reference_length,
        "substitutions": words.substitutions,
        "insertions": words.insertions,
        "deletions": words.deletions,
    }


def _row(result: UtteranceResult) -> dict[str, Any]:
    utterance = result.utterance
    return {
        "audio": utterance.audio,
        "reference": utterance.text,
        "hypothesis": result.hypothesis,
        "wer": result.word_errors.rate,
        "cer": result.character_errors.rate,
        "loss": result.loss,
        "speaker": result.speaker,
        "offset": utterance.offset,
        "duration": utterance.duration,
        **result.leak._asdict(),
    }
