"""Whisper's encoder: transformer layers on log-mel spectra, here at the clip's own length."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from deepspeech_tf.encoders.pretrained.architecture import Architecture, require


@dataclasses.dataclass(frozen=True, kw_only=True)
class Whisper(Architecture):
    name = "whisper"
    model_types = ("whisper",)
    frozen_depths = (1 / 2, 3 / 4, 1.0)  # Trained on transcripts, its upper layers are the best.
    window_samples: ClassVar[int] = 400
    hop_samples: ClassVar[int] = 160

    mel_bins: int
    max_frames: int

    @classmethod
    def from_hub(cls, config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> Self:
        require(config, activation_function="gelu", scale_embedding=False)
        mel_bins = config.get("num_mel_bins", 80)
        require(
            preprocessor,
            feature_extractor_type="WhisperFeatureExtractor",
            sampling_rate=16000,
            feature_size=mel_bins,
            n_fft=cls.window_samples,
            hop_length=cls.hop_samples,
            dither=0,
        )
        return cls(
            sample_rate=16000,
            width=config.get("d_model", 384),
            layers=config.get("encoder_layers", 4),
            attention_heads=config.get("encoder_attention_heads", 6),
            feed_forward_size=config.get("encoder_ffn_dim", 1536),
            norm_epsilon=1e-5,
            mel_bins=mel_bins,
            max_frames=config.get("max_source_positions", 1500),
        )

    @property
    def frame_samples(self) -> int:
        return 2 * self.hop_samples

    @property
    def max_samples(self) -> int:
        return self.max_frames * self.frame_samples

    def output_frames(self, samples: int) -> int:
        return (max(samples // self.hop_samples, 1) + 1) // 2
