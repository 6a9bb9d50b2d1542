"""Publishing a model as the next version of an export."""

import collections
import logging
import os
import sys
import unicodedata
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deepspeech_tf.artifacts import checkpoints, export_folder
from deepspeech_tf.artifacts.export_folder import Description
from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.encoders import build_model
from deepspeech_tf.encoders.pretrained.published import (
    announce,
    is_same_source,
    open_pretrained,
    provenance,
)
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig, PretrainedSource
from deepspeech_tf.errors import UserError
from deepspeech_tf.exporting.model_card import NO_TENSORFLOW, write_model_card
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.settings import Needs, given_settings, part, setting
from deepspeech_tf.speech import pyannote
from deepspeech_tf.speech.choice import detector_to_store
from deepspeech_tf.speech.settings import DetectorConfig
from deepspeech_tf.startup import import_tensorflow_quietly, require_tensorflow
from deepspeech_tf.storage.atomic import explain_write_errors, partial_path, publish
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import is_tag
from deepspeech_tf.text.settings import TextConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ExportConfig(PretrainedSource, DetectorConfig, DecoderConfig, TranscriptConfig):
    """Export."""

    checkpoint_dir: str = setting(
        "",
        "A training run's folder. Its best checkpoint is taken. Without it, --pretrained names "
        "a finished CTC model to import.",
        is_path=True,
    )
    export_dir: str = setting(
        "", "Folder that gets a new numbered version of the model.", required=True, is_path=True
    )
    export_format: str = setting(
        "saved_model",
        "saved_model runs under TensorFlow, on a CPU or a GPU. onnx runs on a CPU without "
        "TensorFlow, and in sherpa-onnx on phones.",
        choices=("saved_model", "onnx"),
    )
    quantize: str | None = setting(
        None, "Store the matrices of an ONNX export in a quarter of the space.", choices=("int8",)
    )
    dev_files: tuple[str, ...] = setting(
        (),
        "Corpora on which to measure what quantisation costs.",
        is_path=True,
        needs=Needs("--quantize", lambda c: c.quantize),
    )

    def _check(self) -> None:
        if not self.checkpoint_dir and not self.pretrained:
            raise UserError("--checkpoint_dir is required, or --pretrained to import a model.")
        if self.quantize and self.export_format != "onnx":
            raise UserError("--quantize needs --export_format=onnx: add that, or drop it.")


class ModelToExport(NamedTuple):
    spec: ModelSpec
    weights: Weights
    step: int
    trained_on: TrainingRecord | None = None
    speech_detector: Path | None = None


def export(
    checkpoint_dir: str | Path = "",
    export_dir: str | Path = "",
    *,
    pretrained: str | Path | None = None,
    pretrained_language: str | None = None,
    export_format: str = "saved_model",
    quantize: str | None = None,
    decoder: DecoderConfig | None = None,
    speech_detector: str | None = None,
) -> Path:
    """Write `<export_dir>/<next version number>/` and return it. It appears whole or not at all.

    It holds a run's best checkpoint or, with no run, the finished CTC model `pretrained`.
    `export_format` may be "onnx", and `quantize` then "int8". `decoder` is stored with its
    language model, and is the export's default. `speech_detector` is "pyannote" or "level".
    """
    config = ExportConfig(
        checkpoint_dir=os.fspath(checkpoint_dir),
        export_dir=os.fspath(export_dir),
        pretrained=os.fspath(pretrained) if pretrained else None,
        pretrained_language=pretrained_language,
        export_format=export_format,
        quantize=quantize,
        speech_detector=speech_detector,
        **given_settings(part(DecoderConfig, decoder or DecoderConfig())),
    )
    return publish_version(read_source(config), config)


def read_source(config: ExportConfig) -> ModelToExport:
    """The model to export. Whatever would stop the export or its later use is reported here."""
    require_tensorflow()
    is_ascii = os.path.realpath(config.export_dir).isascii()
    if sys.platform == "win32" and config.export_format != "onnx" and not is_ascii:
        raise UserError(
            f"On Windows, TensorFlow writes only to a path that is all ASCII, unlike "
            f"{os.path.realpath(config.export_dir)}: choose another, or give --export_format=onnx."
        )
    source = _read_model(config)
    spec = source.spec
    spec.decoder(part(DecoderConfig, config))
    taken = f"step {source.step}" if config.checkpoint_dir else config.pretrained
    log.info("Exporting %s.", taken)
    return source._replace(speech_detector=detector_to_store(config.speech_detector))


def publish_version(source: ModelToExport, config: ExportConfig) -> Path:
    folder = Path(config.export_dir)
    with explain_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _warn_of_mixed_formats(folder, config.export_format)
    decoder = part(DecoderConfig, config)
    description = Description(source.spec, source.step, decoder, source.speech_detector)
    # TensorFlow Serving passes over a folder whose name is not a number.
    with explain_write_errors(folder), partial_path(folder) as partial:
        partial.mkdir()
        _write_model(source, config, partial)
        export_folder.write_description(partial, description, source.trained_on)
        if source.speech_detector:
            (partial / export_folder.DETECTOR_LICENCE).write_bytes(pyannote.licence())
        if config.export_format == "onnx":
            listed = resources.files(__package__).joinpath(NO_TENSORFLOW.name)
            (partial / NO_TENSORFLOW).write_bytes(listed.read_bytes())
        _flush(partial)
        version = publish_as_next_version(partial, folder)
    write_model_card(version)
    return version


def _warn_of_mixed_formats(folder: Path, export_format: str) -> None:
    versions = (folder / str(number) for number in export_folder.version_numbers(folder))
    if set(map(export_folder.format_of, versions)) - {export_format, None}:
        log.warning(
            "%s holds versions in the other format. The commands take the highest, and TensorFlow "
            "Serving cannot load ONNX: give each format its own --export_dir.",
            folder,
        )


def _write_model(source: ModelToExport, config: ExportConfig, version: Path) -> None:
    import_tensorflow_quietly()
    from deepspeech_tf.exporting import saved_model

    spec = source.spec
    if config.export_format == "onnx":
        from deepspeech_tf.exporting.onnx.writing import write_verified

        write_verified(spec, source.weights, version, int8=config.quantize == "int8")
    else:
        model = build_model(spec.model, spec.classes).with_weights(source.weights)
        saved_model.write_verified(model, spec, version)


def _read_model(config: ExportConfig) -> ModelToExport:
    if config.pretrained and not config.checkpoint_dir:
        return ModelToExport(*import_model(config.pretrained, config.pretrained_language), step=0)
    checkpoint = checkpoints.read_best(config.checkpoint_dir)
    # The flagfile of a run may name its encoder, and serves this command too.
    model = checkpoint.spec.model
    if config.pretrained and not (
        isinstance(model, PretrainedEncoderConfig) and is_same_source(config, model.source)
    ):
        log.warning("--pretrained has no effect with --checkpoint_dir, whose run is exported.")
    weights = checkpoint.inference_weights
    return ModelToExport(checkpoint.spec, weights, checkpoint.step, checkpoint.trained_on)


def publish_as_next_version(partial: Path, folder: Path) -> Path:
    while True:
        version = folder / str(max(export_folder.version_numbers(folder), default=0) + 1)
        try:
            publish(partial, version)
            return version
        except OSError:
            if not version.exists():  # Or else another export has just taken this number.
                raise


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:  # Windows syncs only what is open for writing.
                os.fsync(file.fileno())


def import_model(name: str, language: str | None) -> tuple[ModelSpec, Weights]:
    model = open_pretrained(name, language)
    source, depth = provenance(model, name), model.architecture.layers
    announce(source)
    symbols, kernel, bias = model.ctc_head()
    _require_letters(name, symbols)
    # A vocabulary of capitals alone says nothing about case. Text here is otherwise lower-case.
    letters, small = "".join(symbols), [symbol.lower() for symbol in symbols]
    if letters.isupper() and len({*small}) == len(small) and len("".join(small)) == len(letters):
        symbols, letters = tuple(small), "".join(small)
    text = TextConfig(
        text_casing="lower" if letters == letters.lower() else "keep",
        kept_punctuation="".join(
            mark
            for mark in dict.fromkeys(letters)
            if unicodedata.category(mark)[0] == "P" and mark != "'"
        ),
    )
    encoder = PretrainedEncoderConfig(
        source, model.architecture, (depth,), None, is_tuned=True, standardizes=False
    )
    if len(bias) > len(symbols) + 1:
        # In silence, the real blank scores far above a row that was never a target.
        silence = np.zeros(encoder.audio_sample_rate, np.float32)
        [states] = FrozenEncoder(encoder, model.weights(depth), "float32")([silence])
        scores = states.mean(axis=0) @ kernel + bias
        kept = [*range(len(symbols)), len(symbols) + scores[len(symbols) :].argmax()]
        kernel, bias = kernel.take(kept, axis=1), bias[kept]
    head = {"head_text/kernel": kernel, "head_text/bias": bias}
    weights = collections.ChainMap(head, model.weights(depth))  # type: ignore[arg-type]
    return ModelSpec(encoder, text, Alphabet(tuple(symbols))), weights


def _require_letters(name: str, symbols: tuple[str, ...]) -> None:
    """Digraphs are letters. Phonemes and subwords, which come without a space, and tags are not."""
    has_words = " " in symbols and "\u2581" not in "".join(symbols)
    for symbol in symbols:
        if len(symbol) != 1 and not (
            has_words and symbol.split() == [symbol] and not is_tag(symbol)
        ):
            raise UserError(
                f"{name} has labels that are not letters, such as {symbol!r}, and only models that "
                "spell letter by letter can be imported. Train a head on it with "
                "`train --pretrained`."
            )
