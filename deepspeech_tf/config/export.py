"""Settings of `export`."""

from dataclasses import dataclass

from deepspeech_tf.config.pretrained import PretrainedSource
from deepspeech_tf.config.settings import setting
from deepspeech_tf.errors import UserError


@dataclass(frozen=True, kw_only=True)
class ExportConfig(PretrainedSource):
    """Export."""

    checkpoint_dir: str = setting(
        "",
        "A training run's folder. Its best checkpoint is taken. Without it, --pretrained names "
        "a finished CTC model to import.",
        is_path=True,
    )
    export_dir: str = setting(
        "",
        "Folder that gets a new numbered version of the SavedModel.",
        required=True,
        is_path=True,
    )

    def _check(self) -> None:
        if not self.checkpoint_dir and not self.pretrained:
            raise UserError("--checkpoint_dir is required, or --pretrained to import a model.")
