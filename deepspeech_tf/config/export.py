"""Settings of `export`."""

from dataclasses import dataclass

from deepspeech_tf.config.corpus import TranscriptConfig
from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.pretrained import PretrainedSource
from deepspeech_tf.config.settings import Needs, setting
from deepspeech_tf.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ExportConfig(PretrainedSource, DecoderConfig, TranscriptConfig):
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
