"""w2v-BERT 2.0: Conformer layers on stacked Kaldi filter banks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from deepspeech_tf.encoders.pretrained.architecture import Architecture, require


@dataclasses.dataclass(frozen=True, kw_only=True)
class W2vBert(Architecture):
    name = "w2v_bert"
    model_types = ("wav2vec2-bert",)
    frozen_depths = (12 / 24, 14 / 24, 16 / 24)
    tuned_depth = 1 / 2  # 290 million parameters, which a 16 GB card can tune.
    window_samples: ClassVar[int] = 400
    hop_samples: ClassVar[int] = 160
    windows_per_frame: ClassVar[int] = 2

    mel_bins: int
    depthwise_kernel: int
    max_distance_back: int
    """Attention tells distances apart up to this many frames, and `max_distance_ahead`."""
    max_distance_ahead: int

    @classmethod
    def from_hub(cls, config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> Self:
        require(config, hidden_act=("swish", "silu"), position_embeddings_type="relative_key")
        mel_bins = config.get("feature_projection_input_dim", 160) // cls.windows_per_frame
        require(
            preprocessor,
            feature_extractor_type="SeamlessM4TFeatureExtractor",
            sampling_rate=16000,
            stride=cls.windows_per_frame,
            num_mel_bins=mel_bins,
        )
        return cls(
            sample_rate=16000,
            width=config.get("hidden_size", 1024),
            layers=config.get("num_hidden_layers", 24),
            attention_heads=config.get("num_attention_heads", 16),
            feed_forward_size=config.get("intermediate_size", 4096),
            norm_epsilon=config.get("layer_norm_eps", 1e-5),
            mel_bins=mel_bins,
            depthwise_kernel=config.get("conv_depthwise_kernel_size", 31),
            max_distance_back=config.get("left_max_position_embeddings", 64),
            max_distance_ahead=config.get("right_max_position_embeddings", 8),
        )

    @property
    def layer_parameters(self) -> int:
        return self.width * (7 * self.width + 4 * self.feed_forward_size)

    @property
    def feature_size(self) -> int:
        return self.mel_bins * self.windows_per_frame

    @property
    def frame_samples(self) -> int:
        return self.hop_samples * self.windows_per_frame

    def output_frames(self, samples: int) -> int:
        windows = (samples - self.window_samples) // self.hop_samples + 1
        return max(windows // self.windows_per_frame, 1)
