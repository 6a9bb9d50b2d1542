"""Settings that fix what a model computes. They are stored with every checkpoint and export."""

import math
import re
from dataclasses import dataclass

from deepspeech_tf.config.settings import Needs, Settings, setting
from deepspeech_tf.errors import UserError


@dataclass(frozen=True, kw_only=True)
class TextConfig(Settings):
    """Text."""

    text_casing: str = setting(
        "lower",
        "How transcripts are cased: turkish lowers I to ı and İ to i, as Turkish and Azeri do.",
        choices=("lower", "turkish", "keep"),
    )
    kept_punctuation: str = setting(
        "", "Punctuation that your language spells with, kept instead of turned into spaces."
    )


@dataclass(frozen=True, kw_only=True)
class FeatureConfig(Settings):
    """Features."""

    audio_sample_rate: int = setting(
        16000, "Rate in Hz that all audio is resampled to.", at_least=4000, at_most=96000
    )
    features: str = setting(
        "log_mel", "What the model hears.", choices=("log_mel", "spectrogram", "mfcc")
    )
    feature_win_len: int = setting(25, "Feature window in milliseconds.", at_least=5, at_most=200)
    feature_win_step: int = setting(10, "Milliseconds between windows.", at_least=1, at_most=100)
    mel_bins: int = setting(
        40,
        "Number of mel filters.",
        at_least=2,
        at_most=256,
        needs=Needs("--features=log_mel or mfcc", lambda c: c.features != "spectrogram"),
    )
    mfcc_coefficients: int = setting(
        26,
        "Number of cepstral coefficients.",
        at_least=1,
        needs=Needs("--features=mfcc", lambda c: c.features == "mfcc"),
    )
    feature_normalization: str = setting(
        "utterance",
        "Remove each feature's mean over the utterance, or over the past 300 windows, which "
        "allows streaming.",
        choices=("utterance", "causal"),
    )

    def _check(self) -> None:
        if self.feature_win_step > self.feature_win_len:
            raise UserError("--feature_win_step exceeds --feature_win_len: lower it.")
        if self.features == "mfcc" and self.mfcc_coefficients > self.mel_bins:
            raise UserError("--mfcc_coefficients exceeds --mel_bins: lower it.")

    @property
    def window_samples(self) -> int:
        return self.audio_sample_rate * self.feature_win_len // 1000

    @property
    def hop_samples(self) -> int:
        return self.audio_sample_rate * self.feature_win_step // 1000

    @property
    def feature_size(self) -> int:
        if self.features == "spectrogram":
            return self.window_samples // 2 + 1
        return self.mfcc_coefficients if self.features == "mfcc" else self.mel_bins


@dataclass(frozen=True)
class ConvShape:
    """One convolution. One that runs over time alone has no frequency kernel."""

    time_kernel: int
    time_stride: int
    frequency_kernel: int | None = None
    frequency_stride: int = 1


@dataclass(frozen=True)
class HeadShape:
    """A CTC head that reads the output of the first `depth` recurrent layers."""

    labels: str
    depth: int

    @property
    def name(self) -> str:
        return f"{self.labels}_{self.depth}"


@dataclass(frozen=True, kw_only=True)
class DeepSpeech2Config(FeatureConfig):
    """Model."""

    conv_kernels: tuple[str, ...] = setting(
        ("7", "5"), "Kernel of each convolution: TIME, or FREQUENCYxTIME for two dimensions."
    )
    conv_strides: tuple[str, ...] = setting(
        ("2", "1"), "Stride of each convolution, written like its kernel."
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
        if len(self.conv_kernels) != len(self.conv_strides) or not self.conv_kernels:
            raise UserError("--conv_kernels and --conv_strides need one entry per convolution.")
        return tuple(map(_conv_shape, self.conv_kernels, self.conv_strides))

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
    def frame_samples(self) -> int:
        """Samples from one output frame to the next."""
        return self.hop_samples * math.prod(conv.time_stride for conv in self.convolutions)

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.audio_sample_rate

    def output_frames(self, samples: int) -> int:
        """How many frames of log-probabilities so many samples give."""
        return max(1, -(-samples // self.frame_samples))

    @property
    def can_stream(self) -> bool:
        return not self.bidirectional and self.feature_normalization == "causal"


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
