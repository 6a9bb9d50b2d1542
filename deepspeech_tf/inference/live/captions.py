"""Live captions from any model: a transcript for each turn, and sooner if the model can stream."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech_tf.data.audio.loading import concatenated
from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.decoding.words import join_words
from deepspeech_tf.inference.live.emission_stream import EmissionStream
from deepspeech_tf.inference.live.turns import TurnEnd, TurnPart, TurnStart
from deepspeech_tf.inference.long_audio.endpointing import greedy_text
from deepspeech_tf.inference.long_audio.joining import joined, placed
from deepspeech_tf.inference.transcriber import Transcriber


@dataclass(frozen=True)
class Delta:
    """More text of the open turn. With greedy decoding, the deltas add up to its transcript."""

    text: str


Caption = TurnStart | Delta | TurnEnd | Transcript


class Captioner:
    """Follows the turns of one recording. Word times count from the start of the recording."""

    def __init__(self, transcriber: Transcriber, n_best: int = 1) -> None:
        self._transcriber, self._n_best = transcriber, n_best
        self.drop_turn()

    def drop_turn(self) -> None:
        kind = _StreamedTurn if self._transcriber.spec.model.can_stream else _WholeTurn
        self._turn = kind(self._transcriber, self._n_best)
        self._start, self.open_text = 0.0, ""

    def follow(self, parts: Iterable[TurnPart]) -> Iterator[Caption]:
        """A turn's end is given before the work on its transcript, which comes last."""
        for part in parts:
            if isinstance(part, TurnStart):
                self._start = part.seconds
                yield part
            elif isinstance(part, TurnEnd):
                yield part
                transcript = self._turn.finish(part.quiet_samples)
                yield from self._say(transcript.text)
                words = placed(transcript.words, self._start, math.inf)
                self.drop_turn()
                yield dataclasses.replace(transcript, words=words)
            else:
                yield from self._say(self._turn.hear(part))

    def transcripts(self, parts: Iterable[TurnPart]) -> list[Transcript]:
        """Those of the turns that `parts` end."""
        return [caption for caption in self.follow(parts) if isinstance(caption, Transcript)]

    def _say(self, text: str) -> Iterator[Delta]:
        # Nothing that was said can be taken back, so a correction waits for the transcript.
        if text.startswith(self.open_text) and (more := text[len(self.open_text) :]):
            self.open_text = text
            yield Delta(more)


class _WholeTurn:
    """For a model that reads ahead, and so must wait for the end of the turn."""

    def __init__(self, transcriber: Transcriber, n_best: int) -> None:
        self._transcriber, self._n_best = transcriber, n_best
        self._blocks: list[np.ndarray] = []

    def hear(self, samples: np.ndarray) -> str:
        self._blocks.append(samples)
        return ""

    def finish(self, quiet_samples: int) -> Transcript:
        audio = concatenated(self._blocks)
        return self._transcriber.transcribe([audio[: len(audio) - quiet_samples]], self._n_best)


class _StreamedTurn:
    """Starts from a fresh state, as each utterance did in training: an old one errs more."""

    def __init__(self, transcriber: Transcriber, n_best: int) -> None:
        self._transcriber, self._n_best = transcriber, n_best
        self._stream = EmissionStream(transcriber)
        self._settled: list[Transcript] = []
        self._greedy_text = ""

    def hear(self, samples: np.ndarray) -> str:
        """The greedy reading of the turn so far."""
        alphabet = self._transcriber.spec.alphabet
        for span in self._stream.feed(samples):
            self._settled.append(self._transcriber.decode(span, self._n_best))
            text = greedy_text(span.log_probs.argmax(axis=-1), alphabet)
            self._greedy_text = join_words([self._greedy_text, text])
        return join_words([self._greedy_text, self._stream.open_text()])

    def finish(self, quiet_samples: int) -> Transcript:
        """The pause has been through the model already, which needs it for the last letters."""
        rest = [self._transcriber.decode(span, self._n_best) for span in self._stream.finish()]
        return joined(self._settled + rest, self._n_best)
