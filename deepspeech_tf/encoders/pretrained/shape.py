"""The flags that choose a pretrained encoder, and the description that is stored with a model."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from deepspeech_tf.encoders.pretrained.architecture import Architecture, architecture_from_json
from deepspeech_tf.model.encoder_config import HeadShape, MaskGrid, Provenance
from deepspeech_tf.model.settings import ConvRnnConfig
from deepspeech_tf.settings import Needs, Settings, known_fields, setting

# Attention's memory grows with the square of the length, and Whisper has no later positions.
_WINDOW_SECONDS = 30


PRETRAINED = Needs("--pretrained", lambda c: c.pretrained)


@dataclass(frozen=True, kw_only=True)
class PretrainedSource(Settings):
    """Pretrained model."""

    pretrained: str | None = setting(
        None,
        "A w2v-BERT, wav2vec2, HuBERT or Whisper model: its name on Hugging Face, with an optional "
        "@REVISION, or its folder.",
    )
    pretrained_language: str | None = setting(
        None, "The language adapter to load, for MMS: a code such as amh.", needs=PRETRAINED
    )


@dataclass(frozen=True, kw_only=True)
class PretrainedConfig(PretrainedSource):
    """Pretrained encoder."""

    _needs = PRETRAINED

    tune_encoder: bool = setting(
        False, "Train the encoder too. Otherwise it is frozen, and its states are cached on disk."
    )
    pretrained_layers: tuple[int, ...] = setting(
        (),
        "The encoder's layers whose outputs the head reads, from 1. Higher ones are dropped. "
        "Default: three that suit a frozen encoder, or the top one of a tuned encoder.",
        at_least=1,
    )
    pretrained_head: str = setting(
        "recurrent",
        "What reads those layers: the convolutions and recurrent layers that the model flags "
        "describe, or one linear layer.",
        choices=("recurrent", "linear"),
    )


@dataclass(frozen=True, kw_only=True)
class EncoderCacheConfig(Settings):
    """Encoder cache."""

    encoder_cache_dir: str | None = setting(
        None,
        "Folder for a frozen encoder's states, which runs share. Default: deepspeech-tf/encoder "
        "under $XDG_CACHE_HOME or ~/.cache; for scoring, the folder that the run used.",
        is_path=True,
        # Only a checkpoint can tell the commands that score one.
        needs=Needs("a frozen --pretrained encoder", lambda c: getattr(c, "caches_states", True)),
    )


@dataclass(frozen=True)
class PretrainedEncoderConfig:
    """A pretrained network cut off above `layers`, and the `head` that reads those, if any."""

    source: Provenance
    architecture: Architecture
    layers: tuple[int, ...]
    head: ConvRnnConfig | None
    is_tuned: bool
    standardizes: bool = True
    """Whether the states get mean 0 and variance 1: each frame, then each channel of a clip."""

    name = "pretrained"
    can_stream = False
    gains_from_onednn = True

    @property
    def frame_rate_cure(self) -> str:
        return "lower --conv_strides" if self._stride > 1 else "remove the row"

    @property
    def is_cached(self) -> bool:
        return not self.is_tuned

    @property
    def weights_id(self) -> str:
        return " ".join(filter(None, [self.source.revision, self.source.language]))

    @property
    def pretrained_depth(self) -> int:
        return max(self.layers)

    @property
    def audio_sample_rate(self) -> int:
        return self.architecture.sample_rate

    @property
    def state_size(self) -> int:
        return self.architecture.width * len(self.layers)

    @property
    def window_frames(self) -> int:
        """A longer clip goes through the network in windows of so many of its frames."""
        model = self.architecture
        samples = min(model.max_samples or math.inf, _WINDOW_SECONDS * model.sample_rate)
        return int(samples // model.frame_samples)

    @property
    def _stride(self) -> int:
        return self.head.time_stride if self.head else 1

    @property
    def frame_samples(self) -> int:
        return self.architecture.frame_samples * self._stride

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.audio_sample_rate

    @property
    def heads(self) -> tuple[HeadShape, ...]:
        return self.head.heads if self.head else ()

    @property
    def mask_grid(self) -> MaskGrid:
        """A tuned network is masked at its input, and a frozen one at its outputs."""
        samples = self.architecture.frame_samples
        channels = self.architecture.width if self.is_tuned else self.state_size
        return MaskGrid(samples, max(1000 * samples // self.audio_sample_rate, 1), channels)

    def output_frames(self, samples: int) -> int:
        window = self.window_frames * self.architecture.frame_samples
        full = max(samples - 1, 0) // window
        states = full * self.window_frames + self.architecture.output_frames(
            samples - full * window
        )
        return -(-states // self._stride)

    def at_half_rate(self) -> None:
        return None

    def as_flags(self) -> dict[str, Any]:
        return (vars(self.head) if self.head else {}) | {
            "pretrained": self.source.requested,
            "pretrained_language": self.source.language,
            "pretrained_layers": self.layers,
            "pretrained_head": "recurrent" if self.head else "linear",
            "tune_encoder": self.is_tuned,
        }

    def to_json(self) -> dict[str, Any]:
        model = dataclasses.asdict(self) | {"architecture": self.architecture.to_json()}
        return {"encoder": self.name, "model": model}

    @classmethod
    def from_json(cls, saved: dict[str, Any], families: Mapping[str, type[Architecture]]) -> Self:
        head = saved["head"] and ConvRnnConfig(**known_fields(saved["head"], ConvRnnConfig))
        parts = {
            "source": Provenance(**known_fields(saved["source"], Provenance)),
            "architecture": architecture_from_json(saved["architecture"], families),
            "layers": tuple(saved["layers"]),
        }
        return cls(**{**known_fields(saved, cls), **parts, "head": head})
