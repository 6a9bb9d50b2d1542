"""The network of each family of pretrained encoders."""

from collections.abc import Callable

from deepspeech_tf.config.architectures import Architecture
from deepspeech_tf.model.encoders.transformer import TransformerEncoder
from deepspeech_tf.model.encoders.w2v_bert import W2vBertEncoder
from deepspeech_tf.model.encoders.wav2vec2 import Wav2Vec2Encoder
from deepspeech_tf.model.encoders.whisper import WhisperEncoder
from deepspeech_tf.model.layers.transformer.parts import PRECISIONS

_ENCODERS: dict[str, Callable[..., TransformerEncoder]] = {
    "w2v_bert": W2vBertEncoder,
    "wav2vec2": Wav2Vec2Encoder,
    "whisper": WhisperEncoder,
}


def build_transformer(
    architecture: Architecture,
    depth: int,
    *,
    precision: str = "float32",
    dropout_rate: float = 0.0,
    recompute: bool = False,
) -> TransformerEncoder:
    """The stem and the first `depth` layers, with weights of zero for the caller to assign.

    The precision "bfloat16" stores the matrices in that type, and is for frozen encoders only.
    With `recompute`, the backward pass runs each layer again instead of keeping its activations.
    """
    if not 1 <= depth <= architecture.layers:
        raise ValueError(f"depth must be from 1 to {architecture.layers}, not {depth}")
    encoder = _ENCODERS[architecture.family]
    return encoder(architecture, depth, PRECISIONS[precision], dropout_rate, recompute)
