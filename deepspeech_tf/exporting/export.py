"""Publishing a model as the next version of an export."""

import logging
import os
from pathlib import Path

from deepspeech_tf.artifacts import checkpoints, export_folder
from deepspeech_tf.artifacts.encoder_choice import is_same_source
from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.export import ExportConfig
from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.exporting.imported import import_model
from deepspeech_tf.files import explain_write_errors, partial_folder, publish
from deepspeech_tf.startup import import_tensorflow_quietly

log = logging.getLogger(__name__)


def export(
    checkpoint_dir: str | Path = "",
    export_dir: str | Path = "",
    *,
    pretrained: str | Path | None = None,
    pretrained_language: str | None = None,
) -> Path:
    """Write `<export_dir>/<next version number>/` and return it. It appears whole or not at all.

    It holds a run's best checkpoint or, with no run, the finished CTC model `pretrained`.
    """
    config = ExportConfig(
        checkpoint_dir=os.fspath(checkpoint_dir),
        export_dir=os.fspath(export_dir),
        pretrained=os.fspath(pretrained) if pretrained else None,
        pretrained_language=pretrained_language,
    )
    spec, weights, step = _read_model(config)
    folder = Path(config.export_dir)
    with explain_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    import_tensorflow_quietly()
    from deepspeech_tf.exporting.saved_model import write_verified

    # TensorFlow Serving passes over a folder whose name is not a number.
    with explain_write_errors(folder), partial_folder(folder / "version") as partial:
        write_verified(spec, weights, step, partial)
        _flush(partial)
        version = _publish_as_next_version(partial, folder)
    log.info("Exported %s.", f"step {step}" if config.checkpoint_dir else config.pretrained)
    return version


def _read_model(config: ExportConfig) -> tuple[ModelSpec, Weights, int]:
    if config.pretrained and not config.checkpoint_dir:
        return *import_model(config.pretrained, config.pretrained_language), 0
    checkpoint = checkpoints.read_best(config.checkpoint_dir)
    # The flagfile of a run may name its encoder, and serves this command too.
    model = checkpoint.spec.model
    if config.pretrained and not (
        isinstance(model, PretrainedEncoderConfig) and is_same_source(config, model.source)
    ):
        log.warning("--pretrained has no effect with --checkpoint_dir, whose run is exported.")
    return checkpoint.spec, checkpoint.inference_weights, checkpoint.step


def _publish_as_next_version(partial: Path, folder: Path) -> Path:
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
            with path.open("rb") as file:
                os.fsync(file.fileno())
