"""Settings of `export`."""

from dataclasses import dataclass

from deepspeech_tf.config.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class ExportConfig(Settings):
    """Export."""

    checkpoint_dir: str = setting(
        "", "A training run's folder. Its best checkpoint is taken.", required=True, is_path=True
    )
    export_dir: str = setting(
        "",
        "Folder that gets a new numbered version of the SavedModel.",
        required=True,
        is_path=True,
    )
