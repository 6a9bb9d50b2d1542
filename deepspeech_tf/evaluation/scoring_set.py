"""A corpus with known transcripts, and a checkpoint's view of it."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from deepspeech_tf.artifacts.checkpoints import Checkpoint
from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.config.evaluation import ScoringConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.data.screening import screen_for_scoring
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.progress import Progress
from deepspeech_tf.startup import import_tensorflow_quietly, use_onednn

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


def run_acoustic_model(
    checkpoint: Checkpoint, config: ScoringConfig, utterances: Sequence[Utterance]
) -> Iterator[tuple[int, np.ndarray, float | None]]:
    """The index, log-probabilities [frames, classes] and loss of each utterance, in any order."""
    if checkpoint.spec.model.gains_from_onednn:
        use_onednn(True)
    import_tensorflow_quietly()
    from deepspeech_tf.training.scoring import score_checkpoint

    heard = 0
    with Progress("Listening", len(utterances), "utterance") as progress:
        for scored in score_checkpoint(checkpoint, utterances, config):
            yield scored.row, scored.log_probs, scored.loss
            heard += 1
            progress.advance()
    if not heard:
        raise UserError("None of the audio can be read any more: has it been moved?")
