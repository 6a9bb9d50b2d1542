"""Exporting as int8, and measuring what that costs on dev data."""

import dataclasses
import logging
import tempfile
from pathlib import Path

from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.evaluation.evaluate import evaluate_set, read_scoring_set
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.exporting.export import ExportConfig, publish_version, read_source
from deepspeech_tf.exporting.model_card import CardScores, write_model_card
from deepspeech_tf.settings import part

log = logging.getLogger(__name__)

_NOTABLE_POINTS = 1.0


def export_and_measure(config: ExportConfig) -> Path:
    """The same weights are exported unrounded too, for as long as it takes to score them."""
    source, reading = read_source(config), part(TranscriptConfig, config)
    read_scoring_set(config.dev_files, reading, source.spec.text, "dev")  # Fail early.
    version = publish_version(source, config)
    scoring = {"test_files": config.dev_files, **vars(reading)}
    rounded = evaluate_set(EvaluateConfig(export_dir=str(version), **scoring), "dev")
    if held_out := rounded.held_out:
        write_model_card(
            version, CardScores("dev", held_out.wer, held_out.cer, held_out.utterances)
        )
    with tempfile.TemporaryDirectory() as folder:
        log.info("Exporting with float weights as well, to compare.")
        unrounded = dataclasses.replace(config, export_dir=folder, quantize=None)
        size = _megabytes(publish_version(source, unrounded))
        exact = evaluate_set(EvaluateConfig(export_dir=folder, **scoring), "dev")
    log.info("Size: %.1f MB as int8, and %.1f MB as float.", _megabytes(version), size)
    for name, after, before in (("WER", rounded.wer, exact.wer), ("CER", rounded.cer, exact.cer)):
        points = 100 * (after - before)
        log.log(
            logging.WARNING if points > _NOTABLE_POINTS else logging.INFO,
            f"Dev {name}: {after:.2%} as int8, and {before:.2%} as float ({points:+.2f} points).",
        )
    return version


def _megabytes(version: Path) -> float:
    """Of the model, without its language model."""
    return sum(path.stat().st_size for path in version.iterdir() if path.is_file()) / 1e6
