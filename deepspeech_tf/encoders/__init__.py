"""The table of encoders, and all that is read off it. Importing it imports no TensorFlow.

For an encoder that is trained from scratch, follow conformer/:

- `shape.py` must not import TensorFlow. It has a frozen, keyword-only dataclass that derives from
  `SpectralEncoderConfig`, which brings the features and the convolutions. Its `name` is its value
  of `--encoder`, and its fields are stored with the model.
- Its own flags are a group that derives from `Settings`, whose `_needs` says when they have an
  effect. The shape derives from that group too, names it in `flags`, and names the setting that
  counts its layers in `depth_flag`.
- `network.py` has a subclass of `Encoder`, from `model/encoder.py`, which is built as `(shape,
  layers, seed, precision)`. It sets `width` and `blocks`, and starts with the shared `Subsampling`,
  so that it gives the frames that the shape promises. `Subsampling` returns `[batch, time, size]`,
  and `call` returns `[time, batch, width]`.
- It implements the abstract methods of `Encoder`, whose docstrings give their contracts, and passes
  each layer's output to `tap` for the extra heads. Each block needs a name, which starts the names
  of its weights.
- The parts in `model/layers/parts.py` start at zero, so assign their first weights, from `seed`
  alone. Padding must not change a result.
- Its flags need no migration, since no stored run uses that encoder.

All pretrained models share the encoder in pretrained/. For a new family of them, follow whisper/.
Its shape derives from `Architecture`, and its network from `TransformerEncoder`. A third file,
`weights.py`, has a function `sources` that maps the published tensors to ours. Give it a tiny
reference model in `tests/support/tiny_models/`.
"""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from deepspeech_tf.encoders.conformer.shape import ConformerConfig
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.encoders.pretrained.architecture import Architecture
from deepspeech_tf.encoders.pretrained.shape import PretrainedConfig, PretrainedEncoderConfig
from deepspeech_tf.encoders.spectral import SpectralEncoderConfig
from deepspeech_tf.encoders.w2v_bert.shape import W2vBert
from deepspeech_tf.encoders.wav2vec2.shape import Wav2Vec2
from deepspeech_tf.encoders.whisper.shape import Whisper
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.model.settings import OWN_MODEL, ConvRnnConfig, FeatureConfig, LayerConfig
from deepspeech_tf.settings import setting

if TYPE_CHECKING:
    from deepspeech_tf.model.ctc_model import CtcModel


class Row(NamedTuple):
    """An encoder's class in shape.py, and the name of its class in network.py."""

    shape: Any
    network: str

    def load(self, module: str, name: str) -> Any:
        """Import something from the encoder's folder."""
        return pkgutil.resolve_name(f"{self.shape.__module__.rpartition('.')[0]}.{module}:{name}")


ENCODERS = {
    row.shape.name: row
    for row in (
        Row(DeepSpeech2Config, "DeepSpeech2"),
        Row(ConformerConfig, "Conformer"),
        Row(W2vBert, "W2vBertEncoder"),
        Row(Wav2Vec2, "Wav2Vec2Encoder"),
        Row(Whisper, "WhisperEncoder"),
    )
}
FAMILIES: dict[str, type[Architecture]] = {
    name: row.shape for name, row in ENCODERS.items() if issubclass(row.shape, Architecture)
}
"""What --pretrained opens."""
OWN_ENCODERS: dict[str, type[SpectralEncoderConfig]] = {
    name: row.shape for name, row in ENCODERS.items() if name not in FAMILIES
}
"""What --encoder chooses from."""

if TYPE_CHECKING:

    class _OwnFlags: ...

else:
    _groups = tuple(shape.flags for shape in OWN_ENCODERS.values() if shape.flags)
    _OwnFlags = dataclass(frozen=True, kw_only=True)(type("_OwnFlags", _groups, {}))


@dataclass(frozen=True, kw_only=True)
class EncoderFlags(_OwnFlags, ConvRnnConfig, FeatureConfig, PretrainedConfig):
    """Encoder."""

    encoder: str = setting(
        DeepSpeech2Config.name,
        "What follows the convolutions in a model from scratch.",
        choices=tuple(OWN_ENCODERS),
        needs=OWN_MODEL,
    )

    @property
    def has_convolutions(self) -> bool:
        return not self.pretrained or self.pretrained_head == "recurrent"

    @property
    def has_recurrent_layers(self) -> bool:
        return self.has_convolutions and issubclass(self._layers, ConvRnnConfig)

    @property
    def depth_flag(self) -> str:  # type: ignore[override]
        return self._layers.depth_flag

    @property
    def wants_onednn(self) -> bool:
        """For training. Without it, a step with 2-D convolutions can take twice as long."""
        if self.pretrained or OWN_ENCODERS[self.encoder].gains_from_onednn:
            return True
        return any("x" in kernel for kernel in self.conv_kernels)

    @property
    def _layers(self) -> type[ConvRnnConfig | SpectralEncoderConfig]:
        return ConvRnnConfig if self.pretrained else OWN_ENCODERS[self.encoder]


def encoder_from_json(name: str, saved: dict[str, Any]) -> EncoderConfig:
    """The inverse of `EncoderConfig.to_json`."""
    if name == PretrainedEncoderConfig.name:
        return PretrainedEncoderConfig.from_json(saved, FAMILIES)
    if name not in OWN_ENCODERS:
        raise UserError(f"This release lacks the encoder {name!r}: upgrade deepspeech-tf.")
    return OWN_ENCODERS[name].from_json(saved)


def network_class(name: str) -> Any:
    return ENCODERS[name].load("network", ENCODERS[name].network)


def build_model(
    encoder: EncoderConfig,
    classes: dict[str, int],
    layers: LayerConfig | None = None,
    seed: int = 0,
    precision: str = "float32",
    *,
    over_states: bool = False,
    parts: Sequence[list[int]] = (),
) -> "CtcModel":
    """A model `over_states` lacks its frozen network, and takes that network's states as input."""
    from deepspeech_tf.encoders.pretrained.network import PretrainedEncoder, StatesHead
    from deepspeech_tf.model.ctc_model import CtcModel

    if encoder.source:
        build: Any = StatesHead if over_states else PretrainedEncoder
    else:
        build = network_class(encoder.name)
    network = build(encoder, layers or LayerConfig(), seed, precision)
    return CtcModel(network, encoder.heads, classes, seed, precision, parts)
