"""The settings of the Deep Speech 2 encoder. They are stored with every checkpoint and export."""

from dataclasses import dataclass

from deepspeech_tf.config.settings import Needs, setting
from deepspeech_tf.config.spectral_encoder import ConvolutionConfig, Depth, SpectralEncoderConfig
from deepspeech_tf.errors import UserError

RECURRENT_LAYERS = Needs(
    "--encoder=deep_speech_2, or --pretrained_head=recurrent", lambda c: c.has_recurrent_layers
)


@dataclass(frozen=True, kw_only=True)
class ConvRnnConfig(ConvolutionConfig):
    """Recurrent layers.

    They follow the convolutions, over features or over a pretrained encoder's states.
    """

    _needs = RECURRENT_LAYERS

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

    @property
    def depth(self) -> Depth:
        return Depth(self.rnn_layers, "--rnn_layers")


@dataclass(frozen=True, kw_only=True)
class DeepSpeech2Config(ConvRnnConfig, SpectralEncoderConfig):
    """The default encoder."""

    name = "deep_speech_2"

    @property
    def is_one_way(self) -> bool:
        return not self.bidirectional
