"""The layout of an export folder, readable without TensorFlow."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

from deepspeech_tf.artifacts.spec import ModelSpec, require_format
from deepspeech_tf.config.decoding import DecoderConfig, SearchConfig
from deepspeech_tf.config.settings import known_fields, part
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import write_json

EXPORT_FORMAT = 2
ONNX_MODEL, ONNX_STREAM = "model.onnx", "stream.onnx"
_MODEL_FILES = {"saved_model": "saved_model.pb", "onnx": ONNX_MODEL}
_ASSETS = "assets.extra"
_DESCRIPTION = f"{_ASSETS}/deepspeech_tf.json"
_LANGUAGE_MODEL = f"{_ASSETS}/language_model"


@dataclasses.dataclass(frozen=True)
class Description:
    spec: ModelSpec
    step: int
    decoder: DecoderConfig


def version_numbers(export_dir: Path) -> list[int]:
    names = [path.name for path in export_dir.iterdir()] if export_dir.is_dir() else []
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def format_of(version: Path) -> str | None:
    """The --export_format that wrote `version`, if it holds a model."""
    return next((kind for kind, name in _MODEL_FILES.items() if (version / name).is_file()), None)


def find_version(export_dir: str | Path) -> Path:
    """The newest version in `export_dir`, or `export_dir` itself if it is one version."""
    folder = Path(export_dir)
    if folder.name in _MODEL_FILES.values() and folder.is_file():
        raise UserError(f"--export_dir={folder} is one file of an export: give its folder.")
    numbered = [folder / str(number) for number in reversed(version_numbers(folder))]
    for version in (folder, *numbered):
        if format_of(version):
            return version
    raise UserError(f"--export_dir={folder} holds no export: make one with `deepspeech-tf export`.")


def write_description(version: Path, description: Description) -> None:
    """Describe the model that `version` holds already, and copy its language model in."""
    spec, decoder = description.spec, description.decoder
    stored = {"step": description.step, **spec.to_json()}
    (version / _ASSETS).mkdir(exist_ok=True)
    if decoder.lm_path:
        shutil.copyfile(decoder.lm_path, version / _LANGUAGE_MODEL)
        stored["decoder"] = vars(decoder) | {"lm_path": _LANGUAGE_MODEL}
    elif decoder.searches:
        stored["decoder"] = vars(part(SearchConfig, decoder))
    fits = spec.fits_format_1 and not decoder.searches and format_of(version) == "saved_model"
    write_json(version / _DESCRIPTION, {"format_version": 1 if fits else EXPORT_FORMAT, **stored})


def read_description(version: Path) -> Description:
    path = version / _DESCRIPTION
    try:
        saved: dict[str, Any] = json.loads(path.read_text("utf-8"))
        require_format(saved, EXPORT_FORMAT, path)
        del saved["format_version"]
        step, decoder = saved.pop("step", 0), {**saved.pop("decoder", {})}
        if decoder.get("lm_path"):
            decoder["lm_path"] = version / decoder["lm_path"]
        decoder_config = DecoderConfig(**known_fields(decoder, DecoderConfig))
        return Description(ModelSpec.from_json(saved), step, decoder_config)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged: copy the whole export folder, or export again."
        ) from error


def read_spec(version: Path) -> ModelSpec:
    return read_description(version).spec
