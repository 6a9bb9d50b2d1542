"""Time the words of given transcripts, and score how well they fit."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.inference.alignment import AlignConfig


def _align(config: AlignConfig) -> int:
    from deepspeech_tf.inference.jobs.align_corpus import align_corpus

    return 1 if align_corpus(config) else 0


COMMAND = Command("align", __doc__, AlignConfig, _align)

if __name__ == "__main__":
    COMMAND.main()
