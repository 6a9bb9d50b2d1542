"""Publishing a run's best checkpoint as the next version of an export."""

import logging
import os
from pathlib import Path

from deepspeech_tf.artifacts import checkpoints, export_folder
from deepspeech_tf.config.export import ExportConfig
from deepspeech_tf.files import explain_write_errors, partial_folder, publish
from deepspeech_tf.startup import import_tensorflow_quietly

log = logging.getLogger(__name__)


def export(checkpoint_dir: str | Path, export_dir: str | Path) -> Path:
    """Write `<export_dir>/<next version number>/` and return it. It appears whole or not at all."""
    config = ExportConfig(
        checkpoint_dir=os.fspath(checkpoint_dir), export_dir=os.fspath(export_dir)
    )
    checkpoint = checkpoints.read_best(config.checkpoint_dir)
    folder = Path(config.export_dir)
    with explain_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    import_tensorflow_quietly()
    from deepspeech_tf.exporting.saved_model import write_verified

    # TensorFlow Serving passes over a folder whose name is not a number.
    with explain_write_errors(folder), partial_folder(folder / "version") as partial:
        write_verified(checkpoint, partial)
        _flush(partial)
        version = _publish_as_next_version(partial, folder)
    log.info("Exported step %d.", checkpoint.step)
    return version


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
