"""What the encoders that are trained from scratch share: features, convolutions and extra heads."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from deepspeech_tf.config.encoder import HeadShape, MaskGrid
from deepspeech_tf.config.model import FeatureConfig
from deepspeech_tf.config.settings import Needs, Settings, known_fields, setting
from deepspeech_tf.errors import UserError

FULL_RATE_STRIDES, HALF_RATE_STRIDES = ("2", "1"), ("2", "2")


class Depth(NamedTuple):
    """How many layers follow the convolutions, and the flag that says so."""

    layers: int
    flag: str


@dataclass(frozen=True)
class ConvShape:
    """One convolution. One that runs over time alone has no frequency kernel."""

    time_kernel: int
    time_stride: int
    frequency_kernel: int | None = None
    frequency_stride: int = 1


@dataclass(frozen=True, kw_only=True)
class ConvolutionConfig(Settings):
    """Convolutions and extra heads."""

    _needs = Needs("--pretrained_head=recurrent", lambda c: c.has_convolutions)

    conv_kernels: tuple[str, ...] = setting(
        ("7", "5"), "Kernel of each convolution: TIME, or FREQUENCYxTIME for two dimensions."
    )
    conv_strides: tuple[str, ...] = setting(
        (),
        "Stride of each convolution, written like its kernel. Default: 2,1; or 2,2 where the "
        "corpus has few enough labels a second for that.",
    )
    conv_channels: int = setting(128, "Channels of each convolution.", at_least=1)
    normalization: str = setting(
        "batch",
        "Normalisation after each convolution and recurrent layer.",
        choices=("batch", "layer"),
    )
    relu_clip: float = setting(20.0, "Ceiling of every clipped ReLU.", above=0)
    extra_heads: tuple[str, ...] = setting(
        (),
        "More CTC heads to train, each LABELS@DEPTH: phonemes or characters, read after that "
        "many recurrent or Conformer layers, as in phonemes@1.",
    )

    def _check(self) -> None:
        if len({conv.frequency_kernel is None for conv in self.convolutions}) > 1:
            raise UserError("--conv_kernels mixes TIME and FREQUENCYxTIME: use one form.")
        if len(set(self.heads)) < len(self.heads):
            raise UserError("--extra_heads names a head twice: remove one.")

    @property
    def depth(self) -> Depth:
        raise NotImplementedError

    @property
    def convolutions(self) -> tuple[ConvShape, ...]:
        strides = self.conv_strides or FULL_RATE_STRIDES
        if len(self.conv_kernels) != len(strides):
            raise UserError("--conv_kernels and --conv_strides need one entry per convolution.")
        return tuple(map(_conv_shape, self.conv_kernels, strides))

    @property
    def heads(self) -> tuple[HeadShape, ...]:
        """The extra heads. The transcript's own head is not among them."""
        heads, (layers, flag) = [], self.depth
        for text in self.extra_heads:
            match = re.fullmatch(r"(phonemes|characters)@(\d+)", text)
            if match and int(match[2]) > layers:
                raise UserError(
                    f"--extra_heads={text}, which a flagfile may have set, is deeper than the "
                    f"model: give a depth from 1 to {layers} ({flag}), or --extra_heads= for none."
                )
            if not match or not int(match[2]):
                raise UserError(
                    f"--extra_heads={text} is not a head: write phonemes@DEPTH or "
                    f"characters@DEPTH, with a depth from 1 to {layers} ({flag})."
                )
            heads.append(HeadShape(match[1], int(match[2])))
        return tuple(heads)

    @property
    def time_stride(self) -> int:
        return math.prod(conv.time_stride for conv in self.convolutions)


@dataclass(frozen=True, kw_only=True)
class SpectralEncoderConfig(ConvolutionConfig, FeatureConfig):
    """Most of an `EncoderConfig`, for convolutions over spectral features and any layers above."""

    name = ""
    """Its value of --encoder."""
    frame_rate_cure = "lower --conv_strides"
    is_cached = False
    gains_from_onednn = False
    weights_id = None

    @property
    def is_one_way(self) -> bool:
        """Whether it hears only a fixed time ahead."""
        raise NotImplementedError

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

    def as_flags(self) -> dict[str, Any]:
        return vars(self) | {"encoder": self.name, "pretrained": None}

    def to_json(self) -> dict[str, Any]:
        return {"encoder": self.name, "model": dict(vars(self))}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**known_fields(saved, cls))


def _conv_shape(kernel: str, stride: str) -> ConvShape:
    sizes = []
    for flag, text in (("conv_kernels", kernel), ("conv_strides", stride)):
        if not re.fullmatch(r"([1-9]\d*x)?[1-9]\d*", text):
            raise UserError(f"--{flag}={text} is not a size: write it like 5, or like 21x11.")
        sizes.append([int(size) for size in reversed(text.split("x"))])
    kernels, strides = sizes
    if len(kernels) != len(strides):
        raise UserError(f"--conv_strides={stride} must be written like its kernel, {kernel}.")
    if strides[0] > kernels[0]:
        raise UserError(f"--conv_strides={stride} skips audio: keep it within its kernel.")
    return ConvShape(kernels[0], strides[0], *kernels[1:], *strides[1:])
