"""Find where words or phrases are said in recordings, even where the transcript has them wrong."""

from deepspeech_tf.cli.command import Command, with_stored_decoder
from deepspeech_tf.segmenting.search import KeywordSearchConfig, search


def _search(config: KeywordSearchConfig) -> int:
    return 1 if search(config) else 0


COMMAND = Command(
    "search",
    __doc__,
    KeywordSearchConfig,
    _search,
    build_config=with_stored_decoder(KeywordSearchConfig),
)

if __name__ == "__main__":
    COMMAND.main()
