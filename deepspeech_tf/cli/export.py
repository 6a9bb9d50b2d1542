"""Write a run's best checkpoint, or a finished pretrained model, as a SavedModel or ONNX."""

from deepspeech_tf.cli.command import Command, log
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.exporting.export import ExportConfig, publish_version, read_source
from deepspeech_tf.settings import given_settings
from deepspeech_tf.training.settings import TrainConfig


def _export(config: ExportConfig) -> None:
    from deepspeech_tf.evaluation.quantization import export_and_measure

    if config.quantize and config.dev_files:
        print(export_and_measure(config))
        return
    if given := sorted(given_settings(config).keys() & vars(TranscriptConfig()).keys()):
        log.warning("--%s has no effect without --quantize and --dev_files.", given[0])
    print(publish_version(read_source(config), config))


COMMAND = Command("export", __doc__, ExportConfig, _export, shares_flagfiles_with=TrainConfig)

if __name__ == "__main__":
    COMMAND.main()
