"""Time the words of given transcripts, and score how well they fit."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.segmenting.align import AlignConfig, align_corpus


def _align(config: AlignConfig) -> int:

    return 1 if align_corpus(config) else 0


COMMAND = Command("align", __doc__, AlignConfig, _align)

if __name__ == "__main__":
    COMMAND.main()
