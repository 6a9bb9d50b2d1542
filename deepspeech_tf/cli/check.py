"""Say what a corpus holds and which of its rows training would reject."""

from deepspeech_tf.checking.check import CheckConfig, check
from deepspeech_tf.cli.command import Command
from deepspeech_tf.settings import warn_of_idle_settings
from deepspeech_tf.training.resolver import choose_encoder
from deepspeech_tf.training.settings import TrainConfig


def _check(config: CheckConfig) -> int:

    warn_of_idle_settings(config)
    report = check(config, choose_encoder(config))
    print(*report.lines(), sep="\n")
    return 1 if report.corpus.rejected else 0


COMMAND = Command("check", __doc__, CheckConfig, _check, shares_flagfiles_with=TrainConfig)

if __name__ == "__main__":
    COMMAND.main()
