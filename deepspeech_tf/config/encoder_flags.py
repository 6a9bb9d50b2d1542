"""Every flag that describes an encoder, and which of them apply."""

from dataclasses import dataclass

from deepspeech_tf.config.conformer import ConformerConfig, ConformerLayersConfig
from deepspeech_tf.config.deep_speech_2 import DeepSpeech2Config
from deepspeech_tf.config.model import OWN_MODEL
from deepspeech_tf.config.pretrained import PretrainedConfig
from deepspeech_tf.config.settings import setting
from deepspeech_tf.config.spectral_encoder import Depth, SpectralEncoderConfig

OWN_ENCODERS: dict[str, type[SpectralEncoderConfig]] = {
    kind.name: kind for kind in (DeepSpeech2Config, ConformerConfig)
}


@dataclass(frozen=True, kw_only=True)
class EncoderFlags(ConformerLayersConfig, DeepSpeech2Config, PretrainedConfig):
    """Encoder."""

    encoder: str = setting(
        DeepSpeech2Config.name,
        "What follows the convolutions in a model from scratch: recurrent or Conformer layers.",
        choices=tuple(OWN_ENCODERS),
        needs=OWN_MODEL,
    )

    @property
    def has_convolutions(self) -> bool:
        return not self.pretrained or self.pretrained_head == "recurrent"

    @property
    def has_conformer_layers(self) -> bool:
        return not self.pretrained and self.encoder == ConformerConfig.name

    @property
    def has_recurrent_layers(self) -> bool:
        return self.has_convolutions and not self.has_conformer_layers

    @property
    def wants_onednn(self) -> bool:
        """For training. Without it, a step with 2-D convolutions can take twice as long."""
        if self.pretrained or OWN_ENCODERS[self.encoder].gains_from_onednn:
            return True
        return self.convolutions[0].frequency_kernel is not None

    @property
    def depth(self) -> Depth:
        if self.has_conformer_layers:
            return Depth(self.conformer_layers, "--conformer_layers")
        return super().depth
