"""Screening a corpus by its paths, as the commands do."""

from deepspeech_tf.config.corpus import TranscriptConfig
from deepspeech_tf.data import screening
from deepspeech_tf.data.transcripts import read_rows, transcripts
from deepspeech_tf.text.spelling import choose_spelling


def screen_for_training(paths, config, encoder, cache_dir=None, spelling=None, **options):
    corpora = read_rows(paths, config, "train")
    spelling = spelling or choose_spelling(config, transcripts(corpora))
    return screening.screen_for_training(corpora, config, encoder, spelling, cache_dir, **options)


def screen_for_scoring(paths, text, cache_dir=None):
    config = TranscriptConfig()
    return screening.screen_for_scoring(read_rows(paths, config), config, text, cache_dir)
