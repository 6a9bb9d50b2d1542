"""The layout of an export folder, readable without TensorFlow."""

import dataclasses
import json
import shutil
from pathlib import Path

from deepspeech_tf.artifacts.migrations import FORMAT_VERSION, upgraded
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.artifacts.training_record import RECORD_FILE, TrainingRecord
from deepspeech_tf.decoding.settings import DecoderConfig, SearchConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import known_fields, part
from deepspeech_tf.storage.tables import write_json

ONNX_MODEL, ONNX_STREAM = "model.onnx", "stream.onnx"
_MODEL_FILES = {"saved_model": "saved_model.pb", "onnx": ONNX_MODEL}
_ASSETS = "assets.extra"
_DESCRIPTION = f"{_ASSETS}/deepspeech_tf.json"
_LANGUAGE_MODEL = f"{_ASSETS}/language_model"
_DETECTOR = f"{_ASSETS}/speech_detector.onnx"
DETECTOR_LICENCE = f"{_ASSETS}/speech_detector.LICENSE"
_RECORD = f"{_ASSETS}/{RECORD_FILE}"


@dataclasses.dataclass(frozen=True)
class Description:
    spec: ModelSpec
    step: int
    decoder: DecoderConfig
    speech_detector: Path | None = None
    record_path: Path | None = None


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


def write_description(
    version: Path, description: Description, record: TrainingRecord | None = None
) -> None:
    """Describe the model that `version` holds already, and copy its other models in."""
    decoder = description.decoder
    stored = {"step": description.step, **description.spec.to_json()}
    stored |= {"decoder": {}, "trained_on": record and _RECORD}
    (version / _ASSETS).mkdir(exist_ok=True)
    if record:
        (version / _RECORD).write_bytes(record.without_transcripts().content)
    if description.speech_detector:
        shutil.copyfile(description.speech_detector, version / _DETECTOR)
        stored["speech_detector"] = _DETECTOR
    if decoder.lm_path:
        shutil.copyfile(decoder.lm_path, version / _LANGUAGE_MODEL)
        stored["decoder"] = vars(decoder) | {"lm_path": _LANGUAGE_MODEL}
    elif decoder.searches:
        stored["decoder"] = vars(part(SearchConfig, decoder))
    write_json(version / _DESCRIPTION, {"format_version": FORMAT_VERSION, **stored})


def read_description(version: Path) -> Description:
    path = version / _DESCRIPTION
    try:
        saved = upgraded("export", json.loads(path.read_text("utf-8")), path)
        step, decoder, record = saved.pop("step"), {**saved.pop("decoder")}, saved.pop("trained_on")
        if decoder.get("lm_path"):
            decoder["lm_path"] = version / decoder["lm_path"]
        decoder_config = DecoderConfig(**known_fields(decoder, DecoderConfig))
        detector = saved.pop("speech_detector", None)
        spec = ModelSpec.from_json(saved)
        return Description(
            spec, step, decoder_config, detector and version / detector, record and version / record
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is missing or damaged: copy the whole export folder, or export again."
        ) from error


def read_record(description: Description) -> TrainingRecord:
    """Its owner may have deleted the file before sharing the export."""
    path = description.record_path
    return TrainingRecord.from_file(path) if path and path.exists() else TrainingRecord()


def read_spec(version: Path) -> ModelSpec:
    return read_description(version).spec
