"""What can be asked of any encoder without TensorFlow. `encoders/` has the encoders."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from deepspeech_tf.settings import changed_flags


class HeadShape(NamedTuple):
    """An intermediate CTC head, which reads the encoder at `depth`."""

    labels: str
    depth: int

    @property
    def name(self) -> str:
        return f"{self.labels}_{self.depth}"


class MaskGrid(NamedTuple):
    """What SpecAugment masks: steps of so many samples or milliseconds, and channels."""

    samples: int
    milliseconds: int
    channels: int


@dataclass(frozen=True)
class Provenance:
    """Where the weights came from. `revision` is a commit, or a digest of a folder's weights."""

    requested: str
    name: str
    revision: str
    licence: str
    language: str | None


class EncoderConfig(Protocol):
    """A frozen description of one encoder and its front end."""

    @property
    def name(self) -> str: ...
    @property
    def frame_rate_cure(self) -> str:
        """How the user gets more frames for a transcript that does not fit its audio."""

    @property
    def audio_sample_rate(self) -> int: ...
    @property
    def frame_samples(self) -> int: ...
    @property
    def frame_seconds(self) -> float: ...
    @property
    def can_stream(self) -> bool: ...
    @property
    def is_cached(self) -> bool:
        """Whether training reads frozen states from the encoder cache, in place of audio."""

    @property
    def source(self) -> Provenance | None:
        """The published model that it began from, if any."""

    @property
    def pretrained_depth(self) -> int:
        """How many of that model's layers it holds."""

    @property
    def weights_id(self) -> str | None:
        """Names the published weights that it began from, wherever they were found."""

    @property
    def gains_from_onednn(self) -> bool: ...
    @property
    def heads(self) -> tuple[HeadShape, ...]: ...
    @property
    def mask_grid(self) -> MaskGrid: ...

    def output_frames(self, samples: int) -> int:
        """How many frames of log-probabilities so many samples give: at least one."""

    def at_half_rate(self) -> "EncoderConfig | None":
        """The same with half the output frames, if a corpus with few labels may be given that."""

    def as_flags(self) -> dict[str, Any]:
        """The `train` settings that make this encoder."""

    def to_json(self) -> dict[str, Any]:
        """Its entries in a stored model's description."""


def changed_encoder_flags(old: EncoderConfig, new: EncoderConfig, *ignored: str) -> list[str]:
    """Each difference, in words. The same weights under another name are none."""
    flags = {name: value for name, value in old.as_flags().items() if name not in ignored}
    if old.weights_id == new.weights_id:
        del flags["pretrained"]
    return changed_flags(flags, new.as_flags())
