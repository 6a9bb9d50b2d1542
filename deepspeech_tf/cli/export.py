"""The `export` binary."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.export import ExportConfig
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.exporting.export import export


def _export(config: ExportConfig) -> None:
    print(export(config.checkpoint_dir, config.export_dir))


COMMAND = Command(
    "export",
    "Write a run's best checkpoint as a SavedModel from waveform to text.",
    ExportConfig,
    _export,
    shares_flagfiles_with=TrainConfig,
)

if __name__ == "__main__":
    COMMAND.main()
