"""Say what a corpus holds and which of its rows training would reject."""

from deepspeech_tf.cli.command import Command, print_lines
from deepspeech_tf.config.corpus import CheckConfig
from deepspeech_tf.config.settings import warn_of_idle_settings
from deepspeech_tf.config.training import TrainConfig


def _check(config: CheckConfig) -> int:
    from deepspeech_tf.artifacts.encoder_choice import choose_encoder
    from deepspeech_tf.data.checking.check import check

    warn_of_idle_settings(config)
    report = check(config, choose_encoder(config))
    print_lines(report.lines())
    return 1 if report.corpus.rejected else 0


COMMAND = Command(
    "check",
    __doc__,
    CheckConfig,
    _check,
    shares_flagfiles_with=TrainConfig,
)

if __name__ == "__main__":
    COMMAND.main()
