"""An evaluation as one HTML page that needs no other file, no script and no network."""

import base64
import dataclasses
import io

import jinja2
import soundfile

from deepspeech_tf.config.evaluation import EvaluateConfig
from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.words import is_mostly_unspaced
from deepspeech_tf.evaluation.results import Evaluation, UtteranceResult
from deepspeech_tf.evaluation.summary import changed_most, clip_name, headline, tables
from deepspeech_tf.text.error_rates import paired_tokens

_MAX_AUDIO_SECONDS = 30.0
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def html_page(evaluation: Evaluation, config: EvaluateConfig, sample_rate: int) -> str:
    return _TEMPLATES.get_template("html_page.html.jinja").render(
        what_was_run=_what_was_run(evaluation, config),
        headline=headline(evaluation),
        tables=tables(evaluation, config.report_count),
        changed=changed_most(evaluation, config.report_count),
        worst=[_clip(result, sample_rate) for result in evaluation.worst[: config.report_count]],
    )


def _what_was_run(evaluation: Evaluation, config: EvaluateConfig) -> str:
    decoding = "beam search" if config.searches else "greedy decoding"
    if config.lm_path:
        decoding += f" with {config.lm_path} (alpha {config.lm_alpha:g}, beta {config.lm_beta:g})"
    if config.hot_words:
        decoding += f", hot words {', '.join(config.hot_words)}"
    model = f"{config.export_dir or config.checkpoint_dir} at step {evaluation.step}"
    return f"{model}, on {', '.join(config.test_files)}, by {decoding}"


def _clip(result: UtteranceResult, sample_rate: int) -> dict[str, object]:
    reference, hypothesis = result.utterance.text, result.hypothesis
    split = list if is_mostly_unspaced(reference or hypothesis) else str.split
    return {
        "name": clip_name(result),
        "rates": f"WER {result.word_errors.rate:.0%}, CER {result.character_errors.rate:.0%}",
        "pairs": paired_tokens(split(reference), split(hypothesis)),
        **_audio(result.utterance, sample_rate),
    }


def _audio(utterance: Utterance, sample_rate: int) -> dict[str, str]:
    """The audio as the model heard it: cut, downmixed and resampled."""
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
