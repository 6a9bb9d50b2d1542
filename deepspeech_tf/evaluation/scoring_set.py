"""A corpus with known transcripts, and a model's view of it."""

from collections.abc import Iterator, Sequence

from deepspeech_tf.config.corpus import TranscriptConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.data.rejections import log_skipped_rows
from deepspeech_tf.data.screening import Corpus, screen_for_scoring
from deepspeech_tf.data.transcripts import read_rows
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.lm.sentences import built_from
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.acoustic_models import AcousticModel, Heard
from deepspeech_tf.evaluation.results import Leak
from deepspeech_tf.progress import Progress


def read_scoring_set(
    paths: Sequence[str], config: TranscriptConfig, text: TextConfig, wanted: str
) -> Corpus:
    """Every row of the `wanted` set that has a transcript and readable audio."""
    corpus = screen_for_scoring(read_rows(paths, config, wanted), config, text)
    log_skipped_rows(corpus, wanted)
    if not corpus.utterances:
        raise UserError(
            f"{', '.join(paths)} has no utterance with readable audio and a transcript: "
            "`deepspeech-tf check` says why of each row."
        )
    return corpus


def find_leaks(model: AcousticModel, lm_path: str | None, rows: Sequence[Utterance]) -> list[Leak]:
    in_lm = built_from(lm_path, [row.text for row in rows]) if lm_path else [False] * len(rows)
    return list(map(Leak, model.trained_on.covers(rows), in_lm))


def listen(model: AcousticModel, utterances: Sequence[Utterance]) -> Iterator[Heard]:
    heard = 0
    with Progress("Listening", len(utterances), "utterance") as progress:
        for result in model.hear(utterances):
            yield result
            heard += 1
            progress.advance()
    if not heard:
        raise UserError("None of the audio can be read any more: has it been moved?")
