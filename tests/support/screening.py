"""Screening a corpus by its paths, as the commands do."""

from deepspeech_tf.data import screening
from deepspeech_tf.data.corpus import read_rows, transcripts
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.data.spelling import choose_spelling
from deepspeech_tf.storage.cache import Cache
from deepspeech_tf.training.resolver import choose_encoder


def screen_for_training(paths, config, cache_dir=None, spelling=None, writes=True, **options):
    corpora, cache = (
        read_rows(paths, config, "train"),
        cache_dir and Cache(cache_dir, writes=writes),
    )
    spelling = spelling or choose_spelling(config, transcripts(corpora))
    return screening.screen_for_training(
        corpora, config, choose_encoder(config), spelling, cache, **options
    )


def screen_for_scoring(paths, text, cache_dir=None):
    config = TranscriptConfig()
    return screening.screen(read_rows(paths, config), config, text, cache_dir and Cache(cache_dir))
