"""Divide a corpus into train, dev and test sets that share no speaker or recording."""

from deepspeech_tf.cli.command import Command, print_lines
from deepspeech_tf.config.split import SplitConfig


def _split(config: SplitConfig) -> None:
    from deepspeech_tf.data.splitting.split import split

    print_lines(split(config).lines())


COMMAND = Command("split", __doc__, SplitConfig, _split)

if __name__ == "__main__":
    COMMAND.main()
