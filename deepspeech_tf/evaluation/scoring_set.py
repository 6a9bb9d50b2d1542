"""A corpus with known transcripts, and a model's view of it."""

import logging
from collections.abc import Iterator, Sequence

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.data.screening import screen_for_scoring
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.acoustic_models import AcousticModel, Heard
from deepspeech_tf.progress import Progress

log = logging.getLogger(__name__)

_SKIPPED_ROWS_SHOWN = 10


def read_scoring_set(
    paths: Sequence[str], reading: ReadingConfig, text: TextConfig
) -> tuple[list[Utterance], int]:
    """Every utterance with readable audio, and the number of rows without."""
    corpus = screen_for_scoring(paths, reading, text)
    for rejection in corpus.rejected[:_SKIPPED_ROWS_SHOWN]:
        log.warning("%s", rejection)
    if not corpus.utterances:
        raise UserError(
            f"{', '.join(paths)} has no utterance with readable audio: `deepspeech-tf check` "
            "names the fault of each row."
        )
    if corpus.rejected:
        log.warning("%d rows cannot be read, and are not scored.", len(corpus.rejected))
    return corpus.utterances, len(corpus.rejected)


def listen(model: AcousticModel, utterances: Sequence[Utterance]) -> Iterator[Heard]:
    heard = 0
    with Progress("Listening", len(utterances), "utterance") as progress:
        for result in model.hear(utterances):
            yield result
            heard += 1
            progress.advance()
    if not heard:
        raise UserError("None of the audio can be read any more: has it been moved?")
