"""The one normaliser behind the alphabet, training, language-model text and scoring."""

import unicodedata

from deepspeech_tf.config.model import TextConfig


def normalize(text: str, config: TextConfig) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())
