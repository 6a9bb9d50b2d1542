"""The settings of the Deep Speech 2 encoder. They are stored with every checkpoint and export."""

from dataclasses import dataclass

from deepspeech_tf.encoders.spectral import SpectralEncoderConfig
from deepspeech_tf.model.settings import ConvRnnConfig


@dataclass(frozen=True, kw_only=True)
class DeepSpeech2Config(ConvRnnConfig, SpectralEncoderConfig):
    """The default encoder."""

    name = "deep_speech_2"

    @property
    def is_one_way(self) -> bool:
        return not self.bidirectional
