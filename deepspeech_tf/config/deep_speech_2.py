"""The settings of the Deep Speech 2 encoder. They are stored with every checkpoint and export."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

from deepspeech_tf.config.encoder import HeadShape, MaskGrid
from deepspeech_tf.config.model import FeatureConfig
from deepspeech_tf.config.settings import Needs, Settings, known_fields, setting
from deepspeech_tf.errors import UserError

FULL_RATE_STRIDES, HALF_RATE_STRIDES = ("2", "1"), ("2", "2")
RECURRENT_LAYERS = Needs("--pretrained_head=recurrent", lambda c: c.has_recurrent_layers)


@dataclass(frozen=True)
class ConvShape:
    """One convolution. One that runs over time alone has no frequency kernel."""

    time_kernel: int
    time_stride: int
    frequency_kernel: int | None = None
    frequency_stride: int = 1


@dataclass(frozen=True, kw_only=True)
class ConvRnnConfig(Settings):
    """Model.

    Convolutions and recurrent layers, over features or over a pretrained encoder's states.
    """

    _needs = RECURRENT_LAYERS

    conv_kernels: tuple[str, ...] = setting(
        ("7", "5"), "Kernel of each convolution: TIME, or FREQUENCYxTIME for two dimensions."
    )
    conv_strides: tuple[str, ...] = setting(
        (),
        "Stride of each convolution, written like its kernel. Default: 2,1; or 2,2 where the "
        "corpus has few enough labels a second for that.",
    )
    conv_channels: int = setting(128, "Channels of each convolution.", at_least=1)
    rnn_type: str = setting(
        "lstm", "The recurrent cell.", choices=("lstm", "gru", "rnn_tanh", "rnn_relu")
    )
    rnn_layers: int = setting(2, "Number of recurrent layers.", at_least=1, at_most=64)
    n_hidden: int = setting(128, "Units of each recurrent layer, per direction.", at_least=1)
    bidirectional: bool = setting(True, "Read the audio in both directions.")
    residual: bool = setting(
        True, "Add each recurrent layer's input to its output, where their widths agree."
    )
    normalization: str = setting(
        "batch",
        "Normalisation after each convolution and recurrent layer.",
        choices=("batch", "layer"),
    )
    relu_clip: float = setting(20.0, "Ceiling of every clipped ReLU.", above=0)
    initial_state: str = setting(
        "zero", "Where the recurrent layers start.", choices=("zero", "learned")
    )
    lookahead_frames: int = setting(
        0,
        "Output frames of the future that a lookahead convolution gives a one-way model.",
        at_least=0,
    )
    extra_heads: tuple[str, ...] = setting(
        (),
        "More CTC heads to train, each LABELS@DEPTH: phonemes or characters, read after that "
        "many recurrent layers, as in phonemes@1.",
    )

    def _check(self) -> None:
        if len({conv.frequency_kernel is None for conv in self.convolutions}) > 1:
            raise UserError("--conv_kernels mixes TIME and FREQUENCYxTIME: use one form.")
        if self.lookahead_frames and self.bidirectional:
            raise UserError("--lookahead_frames is for one-way models: add --nobidirectional.")
        if len(set(self.heads)) < len(self.heads):
            raise UserError("--extra_heads names a head twice: remove one.")

    @property
    def convolutions(self) -> tuple[ConvShape, ...]:
        strides = self.conv_strides or FULL_RATE_STRIDES
        if len(self.conv_kernels) != len(strides):
            raise UserError("--conv_kernels and --conv_strides need one entry per convolution.")
        return tuple(map(_conv_shape, self.conv_kernels, strides))

    @property
    def heads(self) -> tuple[HeadShape, ...]:
        """The extra heads. The transcript's own head is not among them."""
        heads = []
        for text in self.extra_heads:
            match = re.fullmatch(r"(phonemes|characters)@(\d+)", text)
            if not match or not 1 <= int(match[2]) <= self.rnn_layers:
                raise UserError(
                    f"--extra_heads={text} is not a head: write phonemes@DEPTH or "
                    f"characters@DEPTH, with a depth from 1 to {self.rnn_layers} (--rnn_layers)."
                )
            heads.append(HeadShape(match[1], int(match[2])))
        return tuple(heads)

    @property
    def time_stride(self) -> int:
        return math.prod(conv.time_stride for conv in self.convolutions)


@dataclass(frozen=True, kw_only=True)
class DeepSpeech2Config(ConvRnnConfig, FeatureConfig):
    """The encoder that is trained from scratch."""

    frame_rate_cure = "lower --conv_strides"
    is_cached = False
    weights_id = None
    gains_from_onednn = False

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
    def can_stream(self) -> bool:
        return not self.bidirectional and self.feature_normalization == "causal"

    @property
    def mask_grid(self) -> MaskGrid:
        return MaskGrid(self.hop_samples, self.feature_win_step, self.feature_size)

    def as_flags(self) -> dict[str, Any]:
        return vars(self) | {"pretrained": None}

    def to_json(self) -> dict[str, Any]:
        return {"model": dict(vars(self))}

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
