"""What every family of pretrained encoders tells about itself."""

import abc
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, ClassVar, Self


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(abc.ABC):
    """Settings that make no sense raise ValueError."""

    family: ClassVar[str]
    model_types: ClassVar[tuple[str, ...]]
    """What config.json calls the family's members."""
    frozen_depths: ClassVar[tuple[float, ...]] = (1 / 3, 5 / 12, 1 / 2)
    """How far up a frozen encoder is read by default, as shares of its layers."""
    tuned_depth: ClassVar[float] = 1.0

    sample_rate: int
    width: int
    layers: int
    attention_heads: int
    feed_forward_size: int
    norm_epsilon: float

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not _IS_VALID[field.type](value):
                raise ValueError(f"its {field.name} cannot be {value!r}")
        if self.width % self.attention_heads:
            raise ValueError(f"{self.attention_heads} heads do not divide a width of {self.width}")

    @classmethod
    @abc.abstractmethod
    def from_hub(cls, config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> Self:
        """A key that is left out has the value that transformers gives it."""

    @property
    @abc.abstractmethod
    def frame_samples(self) -> int:
        """The samples from one output frame to the next."""

    @property
    def max_samples(self) -> int | None:
        """The longest clip that the encoder can take, if it has a limit."""
        return None

    @abc.abstractmethod
    def output_frames(self, samples: int) -> int:
        """At least 1: a clip that is too short for a frame is padded with silence."""

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self).items()
        return {"family": self.family} | {k: list(v) if type(v) is tuple else v for k, v in fields}


def require(config: Mapping[str, Any], **implemented: Any) -> None:
    """Refuse any value of these options but the one given, or those given as a tuple."""
    for key, values in implemented.items():
        if key in config and config[key] not in (values if type(values) is tuple else (values,)):
            raise ValueError(f'its setting "{key}": {json.dumps(config[key])} is not supported')


def _is_size(value: Any) -> bool:
    return type(value) is int and value > 0


_IS_VALID: dict[Any, Any] = {
    int: _is_size,
    int | None: lambda value: value is None or _is_size(value),
    tuple[int, ...]: lambda value: type(value) is tuple and value and all(map(_is_size, value)),
    float: lambda value: type(value) is float and value > 0,
    bool: lambda value: type(value) is bool,
}
