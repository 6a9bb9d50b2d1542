"""What can be asked of any encoder without TensorFlow. `model/encoders/` has the networks."""

from typing import Any, NamedTuple, Protocol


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


class EncoderConfig(Protocol):
    """A frozen description of one encoder and its front end."""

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
    def gains_from_onednn(self) -> bool: ...
    @property
    def heads(self) -> tuple[HeadShape, ...]: ...
    @property
    def mask_grid(self) -> MaskGrid: ...

    def output_frames(self, samples: int) -> int:
        """How many frames of log-probabilities so many samples give: at least one."""

    def as_flags(self) -> dict[str, Any]:
        """The `train` settings that make this encoder."""

    def to_json(self) -> dict[str, Any]:
        """Its entries in a stored model's description."""
