"""What the encoders that are trained from scratch share: features, convolutions and extra heads."""

import dataclasses
import typing
from dataclasses import dataclass
from typing import Any, Self

from deepspeech_tf.model.encoder_config import MaskGrid
from deepspeech_tf.model.settings import HALF_RATE_STRIDES, ConvolutionConfig, FeatureConfig
from deepspeech_tf.settings import Settings, known_fields


@dataclass(frozen=True, kw_only=True)
class SpectralEncoderConfig(ConvolutionConfig, FeatureConfig):
    """Most of an `EncoderConfig`, for convolutions over spectral features and any layers above."""

    name = ""
    """Its value of --encoder."""
    flags = typing.cast(type[Settings] | None, None)
    """The group of flags that it adds to `train`, if any."""
    frame_rate_cure = "lower --conv_strides"
    is_cached = False
    gains_from_onednn = False
    source = weights_id = None
    pretrained_depth = 0

    @property
    def is_one_way(self) -> bool:
        """Whether each frame depends on only a fixed amount of later audio."""
        return False

    @property
    def can_stream(self) -> bool:
        return self.is_one_way and self.feature_normalization == "causal"

    @property
    def frame_samples(self) -> int:
        """Samples from one output frame to the next."""
        return self.hop_samples * self.time_stride

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.audio_sample_rate

    def output_frames(self, samples: int) -> int:
        return max(1, -(-samples // self.frame_samples))

    @property
    def mask_grid(self) -> MaskGrid:
        return MaskGrid(self.hop_samples, self.feature_win_step, self.feature_size)

    def at_half_rate(self) -> Self | None:
        """A one-way model keeps its rate, which sets its delay."""
        if self.is_one_way or self.conv_kernels != ConvolutionConfig.conv_kernels:
            return None
        return dataclasses.replace(self, conv_strides=HALF_RATE_STRIDES)

    def as_flags(self) -> dict[str, Any]:
        return vars(self) | {"encoder": self.name, "pretrained": None}

    def to_json(self) -> dict[str, Any]:
        return {"encoder": self.name, "model": dict(vars(self))}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**known_fields(saved, cls))
