"""Make the best model of a corpus: check, split, train, add a language model, export, score."""

from deepspeech_tf.building.build import build
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.cli.command import Command, program_to_type
from deepspeech_tf.startup import keep_freed_memory, use_onednn
from deepspeech_tf.training.settings import TrainConfig


def _build(config: BuildConfig) -> None:
    keep_freed_memory()
    if not config.is_from_scratch or config.wants_onednn:
        use_onednn(True)
    print("", *build(config).lines(program_to_type()), sep="\n")


COMMAND = Command("build", __doc__, BuildConfig, _build, shares_flagfiles_with=TrainConfig)

if __name__ == "__main__":
    COMMAND.main()
