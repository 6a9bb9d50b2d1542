"""The settings of `build`."""

import functools
from dataclasses import dataclass
from typing import Any

from deepspeech_tf.data.splitting import SetSizes
from deepspeech_tf.decoding.lm.build_lm import NgramConfig
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.encoders import OWN_ENCODERS
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.settings import OWN_MODEL
from deepspeech_tf.settings import Settings, given_settings, part, setting, settings_of
from deepspeech_tf.speech.settings import DetectorConfig
from deepspeech_tf.training.settings import TrainingFlags


@dataclass(frozen=True, kw_only=True)
class BuildFiles(Settings):
    """Building."""

    files: tuple[str, ...] = setting(
        (), "The corpus: folders or manifests, taken together.", required=True, is_path=True
    )
    output_dir: str = setting(
        "",
        "Folder for the export, the sets, the run and the reports. A build found there goes on.",
        required=True,
        is_path=True,
    )
    train_files: tuple[str, ...] = setting(
        (), "More corpora, from which no dev or test rows are taken.", is_path=True
    )
    dev_files: tuple[str, ...] = setting(
        (), "Corpora that make every choice. Default: a part of --files.", is_path=True
    )
    test_files: tuple[str, ...] = setting(
        (), "Corpora that give the final scores. Default: a part of --files.", is_path=True
    )
    text_files: tuple[str, ...] = setting(
        (), "More text for the language model, in files named *.txt.", is_path=True
    )
    export_format: str = setting(
        "onnx",
        "onnx runs on a CPU or a phone, and saved_model on a GPU or in TensorFlow Serving.",
        choices=("onnx", "saved_model"),
    )
    quantize: str | None = setting(
        "int8",
        "How an ONNX export stores its matrices. Empty keeps them as floats.",
        choices=("int8",),
    )


@dataclass(frozen=True, kw_only=True)
class BuildConfig(BuildFiles, SetSizes, NgramConfig, DetectorConfig, DecoderConfig, TrainingFlags):
    """Everything that `build` takes. A setting that is given overrides the one that it chooses."""

    is_complete = False

    def _check(self) -> None:
        for group in (SetSizes, NgramConfig, DecoderConfig):
            part(group, self)
        if not (self.dev_share and self.test_share):
            raise UserError("build needs dev and test sets: give their shares a value above 0.")
        if self.export_format != "onnx" and self.given().get("quantize"):
            raise UserError("--quantize needs --export_format=onnx: drop one of them.")

    def given(self, group: type[Settings] | None = None) -> dict[str, Any]:
        """The settings that were chosen: of one `group`, or all."""
        given = given_settings(self)
        if len(given) == len(vars(self)):  # dataclasses.replace names every field.
            given = {k: value for k, value in given.items() if value != getattr(BuildConfig, k)}
        names = {each.name for each in settings_of(group or BuildConfig)}
        return {name: value for name, value in given.items() if name in names}

    @property
    def is_from_scratch(self) -> bool:
        """Whether the flags ask for no pretrained model, or describe a model of another kind."""
        given = self.given()
        return not self.pretrained and ("pretrained" in given or bool(given.keys() & _own_flags()))


@functools.cache
def _own_flags() -> set[str]:
    """Those that can have no effect on a pretrained model."""
    groups = [shape.flags for shape in OWN_ENCODERS.values() if shape.flags]
    own = {each.name for group in groups for each in settings_of(group)}
    shared = settings_of(TrainingFlags)
    return own | {each.name for each in shared if OWN_MODEL in (each.group_needs, each.rule.needs)}
