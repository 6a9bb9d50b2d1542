"""Write a run's best checkpoint, or a finished pretrained model, as a SavedModel or ONNX."""

from deepspeech_tf.cli.command import Command, log
from deepspeech_tf.config.corpus import TranscriptConfig
from deepspeech_tf.config.export import ExportConfig
from deepspeech_tf.config.settings import given_settings
from deepspeech_tf.config.training import TrainConfig


def _export(config: ExportConfig) -> None:
    from deepspeech_tf.evaluation.quantization import export_and_measure
    from deepspeech_tf.exporting.export import publish_version, read_source

    if config.quantize and config.dev_files:
        print(export_and_measure(config))
        return
    if given := sorted(given_settings(config).keys() & vars(TranscriptConfig()).keys()):
        log.warning("--%s has no effect without --quantize and --dev_files.", given[0])
    print(publish_version(read_source(config), config))


COMMAND = Command(
    "export",
    __doc__,
    ExportConfig,
    _export,
    shares_flagfiles_with=TrainConfig,
)

if __name__ == "__main__":
    COMMAND.main()
