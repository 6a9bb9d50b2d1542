"""Find a language model's weights on dev data, and write them as a flagfile."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.evaluation.settings import TuneLmConfig
from deepspeech_tf.training.settings import TrainConfig


def _tune_lm(config: TuneLmConfig) -> None:
    from deepspeech_tf.evaluation.tune_lm import tune_lm

    print(tune_lm(config), end="")


COMMAND = Command("tune_lm", __doc__, TuneLmConfig, _tune_lm, shares_flagfiles_with=TrainConfig)

if __name__ == "__main__":
    COMMAND.main()
