"""Cut long recordings, with or without transcripts, into rows to train on."""

from deepspeech_tf.cli.command import Command, with_stored_decoder
from deepspeech_tf.segmenting.settings import SegmentConfig


def _segment(config: SegmentConfig) -> int:
    from deepspeech_tf.segmenting.segment import segment_corpus

    return 1 if segment_corpus(config) else 0


COMMAND = Command(
    "segment", __doc__, SegmentConfig, _segment, build_config=with_stored_decoder(SegmentConfig)
)

if __name__ == "__main__":
    COMMAND.main()
