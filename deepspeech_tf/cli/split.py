"""Divide a corpus into train, dev and test sets that share no speaker or recording."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.data.splitting import SplitConfig, split


def _split(config: SplitConfig) -> None:

    print(*split(config).lines(), sep="\n")


COMMAND = Command("split", __doc__, SplitConfig, _split)

if __name__ == "__main__":
    COMMAND.main()
