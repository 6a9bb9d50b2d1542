"""The layout of an export folder, readable without TensorFlow."""

import json
from pathlib import Path

from deepspeech_tf.artifacts.spec import ModelSpec, require_format
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import write_json

EXPORT_FORMAT = 2
_DESCRIPTION = "assets.extra/deepspeech_tf.json"


def version_numbers(export_dir: Path) -> list[int]:
    names = [path.name for path in export_dir.iterdir()] if export_dir.is_dir() else []
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def find_version(export_dir: str | Path) -> Path:
    """The newest version in `export_dir`, or `export_dir` itself if it is one version."""
    folder = Path(export_dir)
    numbered = [folder / str(number) for number in reversed(version_numbers(folder))]
    for version in (folder, *numbered):
        if (version / "saved_model.pb").is_file():
            return version
    raise UserError(f"--export_dir={folder} holds no export: make one with `deepspeech-tf export`.")


def write_spec(version: Path, spec: ModelSpec, step: int) -> None:
    number = 1 if spec.fits_format_1 else EXPORT_FORMAT
    write_json(version / _DESCRIPTION, {"format_version": number, "step": step, **spec.to_json()})


def read_spec(version: Path) -> ModelSpec:
    path = version / _DESCRIPTION
    try:
        saved = json.loads(path.read_text("utf-8"))
        require_format(saved, EXPORT_FORMAT, path)
        return ModelSpec.from_json({k: saved[k] for k in saved.keys() - {"format_version", "step"}})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged: copy the whole export folder, or export again."
        ) from error
