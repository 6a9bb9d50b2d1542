"""wav2vec2, XLS-R, MMS and HuBERT: transformer layers on convolutions of the waveform."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

from deepspeech_tf.encoders.pretrained.architecture import Architecture, require


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wav2Vec2(Architecture):
    name = "wav2vec2"
    model_types = ("wav2vec2", "hubert")

    normalize_audio: bool
    conv_channels: tuple[int, ...]
    conv_kernels: tuple[int, ...]
    conv_strides: tuple[int, ...]
    conv_bias: bool
    conv_layer_norm: bool
    """After each convolution. Without it, the first alone is normalised, over time."""
    projection_norm: bool
    position_kernel: int
    position_groups: int
    norm_first: bool
    """Whether a layer normalises before attention and feed-forward, rather than after them."""
    adapter_size: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.conv_channels) == len(self.conv_kernels) == len(self.conv_strides):
            raise ValueError("its convolutions' channels, kernels and strides differ in number")
        if self.width % self.position_groups:
            raise ValueError(f"{self.position_groups} groups do not divide a width of {self.width}")
        if self.adapter_size and not self.norm_first:
            raise ValueError("it has adapters in layers that normalise last")

    @classmethod
    def from_hub(cls, config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> Self:
        require(
            config,
            hidden_act="gelu",
            feat_extract_activation="gelu",
            feat_extract_norm=("group", "layer"),
            conv_pos_batch_norm=False,
        )
        require(preprocessor, feature_extractor_type="Wav2Vec2FeatureExtractor", feature_size=1)
        return cls(
            sample_rate=preprocessor.get("sampling_rate", 16000),
            width=config.get("hidden_size", 768),
            layers=config.get("num_hidden_layers", 12),
            attention_heads=config.get("num_attention_heads", 12),
            feed_forward_size=config.get("intermediate_size", 3072),
            norm_epsilon=config.get("layer_norm_eps", 1e-5),
            normalize_audio=preprocessor.get("do_normalize", True),
            conv_channels=tuple(config.get("conv_dim", [512] * 7)),
            conv_kernels=tuple(config.get("conv_kernel", [10, 3, 3, 3, 3, 2, 2])),
            conv_strides=tuple(config.get("conv_stride", [5, 2, 2, 2, 2, 2, 2])),
            conv_bias=config.get("conv_bias", False),
            conv_layer_norm=config.get("feat_extract_norm") == "layer",
            # Only HuBERT has this option.
            projection_norm=config.get("model_type") != "hubert"
            or config.get("feat_proj_layer_norm", True),
            position_kernel=config.get("num_conv_pos_embeddings", 128),
            position_groups=config.get("num_conv_pos_embedding_groups", 16),
            norm_first=config.get("do_stable_layer_norm", False),
            adapter_size=config.get("adapter_attn_dim"),
        )

    @property
    def frame_samples(self) -> int:
        return math.prod(self.conv_strides)

    @property
    def window_samples(self) -> int:
        """The samples that the convolutions make one frame from."""
        return 1 + sum(
            (kernel - 1) * math.prod(self.conv_strides[:index])
            for index, kernel in enumerate(self.conv_kernels)
        )

    def output_frames(self, samples: int) -> int:
        return max(samples - self.window_samples, 0) // self.frame_samples + 1
