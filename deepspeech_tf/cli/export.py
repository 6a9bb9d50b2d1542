"""Write a run's best checkpoint, or a finished pretrained model, as a SavedModel."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.export import ExportConfig
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.exporting.export import export


def _export(config: ExportConfig) -> None:
    print(export(**vars(config)))


COMMAND = Command(
    "export",
    __doc__,
    ExportConfig,
    _export,
    shares_flagfiles_with=TrainConfig,
)

if __name__ == "__main__":
    COMMAND.main()
