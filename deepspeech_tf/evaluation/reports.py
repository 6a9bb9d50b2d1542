"""An evaluation as files: JSON, CSV, and an HTML page that needs no other file or network."""

import base64
import dataclasses
import io
from typing import Any

import soundfile

from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.decoding.words import is_mostly_unspaced
from deepspeech_tf.evaluation.results import Comparison, Evaluation, Group, UtteranceResult
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.evaluation.summary import changed_most, clip_name, headline, tables
from deepspeech_tf.settings import part
from deepspeech_tf.storage.pages import TEMPLATES
from deepspeech_tf.storage.tables import write_csv
from deepspeech_tf.text.error_rates import paired_tokens

FORMAT_VERSION = 1
_MAX_AUDIO_SECONDS = 30.0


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


def html_page(
    evaluation: Evaluation,
    config: EvaluateConfig,
    sample_rate: int,
    template: str = "evaluation/html_page.html.jinja",
    **more: object,
) -> str:
    """Another `template` extends this page, and takes `more` values."""
    worst = evaluation.worst[: config.report_count]
    return TEMPLATES.get_template(template).render(
        what_was_run=_what_was_run(evaluation, config),
        headline=headline(evaluation),
        tables=tables(evaluation, config.report_count),
        changed=changed_most(evaluation, config.report_count),
        worst=[playable_clip(result, sample_rate) for result in worst],
        **more,
    )


def _what_was_run(evaluation: Evaluation, config: EvaluateConfig) -> str:
    decoding = "beam search" if config.searches else "greedy decoding"
    if config.lm_path:
        decoding += f" with {config.lm_path} (alpha {config.lm_alpha:g}, beta {config.lm_beta:g})"
    if config.hot_words:
        decoding += f", hot words {', '.join(config.hot_words)}"
    model = f"{config.export_dir or config.checkpoint_dir} at step {evaluation.step}"
    return f"{model}, on {', '.join(config.test_files)}, by {decoding}"


def playable_clip(result: UtteranceResult, sample_rate: int) -> dict[str, object]:
    reference, hypothesis = result.utterance.text, result.hypothesis
    split = list if is_mostly_unspaced(reference or hypothesis) else str.split
    return {
        "name": clip_name(result),
        "rates": f"WER {result.word_errors.rate:.0%}, CER {result.character_errors.rate:.0%}",
        "text": reference or hypothesis,
        "pairs": paired_tokens(split(reference), split(hypothesis)),
        **_audio(result.utterance, sample_rate),
    }


def _audio(utterance: Utterance, sample_rate: int) -> dict[str, str]:
    """The audio as the model got it: cut, downmixed and resampled."""
    is_long = (utterance.duration or 0) > _MAX_AUDIO_SECONDS
    seconds = _MAX_AUDIO_SECONDS if is_long else utterance.duration
    try:
        samples = load_row(dataclasses.replace(utterance, duration=seconds), sample_rate)
    except AudioError as error:
        return {"wav": "", "note": str(error)}
    wav = io.BytesIO()
    soundfile.write(wav, samples.clip(-1, 1), sample_rate, "PCM_16", format="WAV")
    note = f"The first {_MAX_AUDIO_SECONDS:g} seconds." if is_long else ""
    return {"wav": base64.b64encode(wav.getvalue()).decode(), "note": note}
