"""The one way from log-probabilities to a transcript, whatever the decoder flags."""

import numpy as np

from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.decoding.transcript import Transcript
from deepspeech_tf.decoding.words import read_path
from deepspeech_tf.text.alphabet import Alphabet


class Decoder:
    """Decodes one utterance a call. Calls share no state, so threads may share a decoder."""

    def __init__(
        self, alphabet: Alphabet, frame_seconds: float, config: DecoderConfig, text: TextConfig
    ) -> None:
        self._alphabet, self._frame_seconds = alphabet, frame_seconds

    def decode(self, log_probs: np.ndarray) -> Transcript:
        """The transcript of `log_probs` [frames, classes], with word times from frame 0."""
        path = np.argmax(log_probs, axis=-1)
        return Transcript(*read_path(path, log_probs, self._alphabet, self._frame_seconds))
