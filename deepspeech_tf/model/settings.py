"""Settings of the features and layers that encoders share. It imports no TensorFlow."""

import functools
import math
import re
from dataclasses import dataclass

from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder_config import HeadShape
from deepspeech_tf.settings import Needs, Settings, setting

OWN_MODEL = Needs("a model of your own, in place of --pretrained", lambda c: not c.pretrained)
FULL_RATE_STRIDES, HALF_RATE_STRIDES = ("2", "1"), ("2", "2")
RECURRENT_LAYERS = Needs(
    "--encoder=deep_speech_2, or --pretrained_head=recurrent", lambda c: c.has_recurrent_layers
)
TUNED = Needs("--pretrained with --tune_encoder", lambda c: c.pretrained and c.tune_encoder)
_INITIALIZERS = ("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "orthogonal")


@dataclass(frozen=True, kw_only=True)
class FeatureConfig(Settings):
    """Features."""

    _needs = OWN_MODEL

    audio_sample_rate: int = setting(
        16000, "Rate in Hz that all audio is resampled to.", at_least=4000, at_most=96000
    )
    features: str = setting(
        "log_mel", "The features that the model takes.", choices=("log_mel", "spectrogram", "mfcc")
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


@dataclass(frozen=True, kw_only=True)
class ConvolutionConfig(Settings):
    """Convolutions and extra heads."""

    _needs = Needs("--pretrained_head=recurrent", lambda c: c.has_convolutions)
    depth_flag = ""
    """The setting that counts the layers above the convolutions."""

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
        "many layers above the convolutions, as in phonemes@1.",
    )

    def _check(self) -> None:
        if len({conv.frequency_kernel is None for conv in self.convolutions}) > 1:
            raise UserError("--conv_kernels mixes TIME and FREQUENCYxTIME: use one form.")
        if len(set(self.heads)) < len(self.heads):
            raise UserError("--extra_heads names a head twice: remove one.")

    @property
    def depth(self) -> int:
        return int(getattr(self, self.depth_flag))

    @property
    def convolutions(self) -> tuple[ConvShape, ...]:
        strides = self.conv_strides or FULL_RATE_STRIDES
        if len(self.conv_kernels) != len(strides):
            raise UserError("--conv_kernels and --conv_strides need one entry per convolution.")
        return tuple(map(_conv_shape, self.conv_kernels, strides))

    @property
    def heads(self) -> tuple[HeadShape, ...]:
        """The extra heads. The transcript's own head is not among them."""
        heads, layers, flag = [], self.depth, f"--{self.depth_flag}"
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


@functools.lru_cache(64)  # Live audio asks for the frame rate with every chunk.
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


@dataclass(frozen=True, kw_only=True)
class ConvRnnConfig(ConvolutionConfig):
    """Recurrent layers.

    They follow the convolutions, over features or over a pretrained encoder's states.
    """

    _needs = RECURRENT_LAYERS
    depth_flag = "rnn_layers"

    rnn_type: str = setting(
        "lstm", "The recurrent cell.", choices=("lstm", "gru", "rnn_tanh", "rnn_relu")
    )
    rnn_layers: int = setting(2, "Number of recurrent layers.", at_least=1, at_most=64)
    n_hidden: int = setting(128, "Units of each recurrent layer, per direction.", at_least=1)
    bidirectional: bool = setting(True, "Read the audio in both directions.")
    residual: bool = setting(
        True, "Add each recurrent layer's input to its output, where their widths agree."
    )
    initial_state: str = setting(
        "zero", "Where the recurrent layers start.", choices=("zero", "learned")
    )
    lookahead_frames: int = setting(
        0,
        "Output frames of the future that a lookahead convolution gives a one-way model.",
        at_least=0,
    )

    def _check(self) -> None:
        if self.lookahead_frames and self.bidirectional:
            raise UserError("--lookahead_frames is for one-way models: add --nobidirectional.")


@dataclass(frozen=True, kw_only=True)
class LayerConfig(Settings):
    """Dropout and first weights."""

    dropout_rate: float = setting(
        0.2, "Share of each layer's outputs dropped.", at_least=0, below=1
    )
    encoder_dropout_rate: float = setting(
        0.0,
        "The same inside a pretrained encoder. wav2vec2 was pretrained with 0.1. Whisper had none, "
        "and 0.1 wipes out what it knows.",
        at_least=0,
        below=1,
        needs=TUNED,
    )
    weight_drop_rate: float = setting(
        0.0,
        "Share of the recurrent weights dropped each step (DropConnect).",
        at_least=0,
        below=1,
        needs=RECURRENT_LAYERS,
    )
    forget_bias: float = setting(
        1.0,
        "First value of the forget gate's bias.",
        needs=Needs("--rnn_type=lstm", lambda c: c.has_recurrent_layers and c.rnn_type == "lstm"),
    )
    input_initializer: str = setting(
        "glorot_uniform",
        "First input weights of the recurrent layers.",
        choices=_INITIALIZERS,
        needs=RECURRENT_LAYERS,
    )
    recurrent_initializer: str = setting(
        "orthogonal", "First state-to-state weights.", choices=_INITIALIZERS, needs=RECURRENT_LAYERS
    )
    output_bias: str = setting(
        "label_prior",
        "First bias of the CTC heads: the log of each label's share of the frames, which gets a "
        "model off the first plateau sooner, or zero.",
        choices=("label_prior", "zero"),
    )
    share_letter_parts: bool = setting(
        False,
        "Let letters share output weights for what they have in common: a syllable's consonant "
        "and vowel, or a letter's base and marks. Rare letters then learn from common ones.",
    )
    recompute_activations: bool = setting(
        False,
        "Run the encoder's layers again in the backward pass (gradient checkpointing): a third "
        "more work, and far less memory.",
        needs=TUNED,
    )
