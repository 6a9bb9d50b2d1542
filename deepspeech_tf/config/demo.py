"""Settings of the demo."""

from dataclasses import dataclass

from deepspeech_tf.config.settings import Settings, setting
from deepspeech_tf.errors import UserError


@dataclass(frozen=True, kw_only=True)
class DemoConfig(Settings):
    """Demo."""

    output_dir: str = setting(
        "demo-run",
        "Folder for the synthetic corpus, the checkpoints and the export. A second run continues "
        "from what is there.",
        is_path=True,
    )

    def _check(self) -> None:
        if not self.output_dir:
            raise UserError("--output_dir is empty: name a folder, or drop the flag.")
