"""Divide a corpus into train, dev and test sets that share no speaker or recording."""

from deepspeech_tf.cli.command import Command, print_lines
from deepspeech_tf.data.splitting import SplitConfig, split


def _split(config: SplitConfig) -> None:

    print_lines(split(config).lines())


COMMAND = Command("split", __doc__, SplitConfig, _split)

if __name__ == "__main__":
    COMMAND.main()
