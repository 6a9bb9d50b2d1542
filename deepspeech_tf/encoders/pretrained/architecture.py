"""What every family of pretrained encoders tells about itself."""

import abc
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from deepspeech_tf.errors import UserError

_UPGRADE = "Upgrade deepspeech-tf to open it."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture(abc.ABC):
    """Settings that make no sense raise ValueError."""

    name: ClassVar[str]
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
    def layer_parameters(self) -> int:
        """In the matrices of one layer."""
        return self.width * (4 * self.width + 2 * self.feed_forward_size)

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
        return {"family": self.name} | {k: list(v) if type(v) is tuple else v for k, v in fields}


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


def architecture_from_hub(
    name: str,
    config: Mapping[str, Any],
    preprocessor: Mapping[str, Any],
    families: Mapping[str, type[Architecture]],
) -> Architecture:
    """From the contents of model `name`'s config.json and preprocessor_config.json."""
    by_type = {kind: family for family in families.values() for kind in family.model_types}
    family = by_type.get(str(config.get("model_type")))
    if family is None:
        raise UserError(
            f"{name} has the model_type {config.get('model_type')!r}, which is not supported. "
            f"Choose a model of type {', '.join(by_type)}, such as facebook/w2v-bert-2.0."
        )
    try:
        require(config, auto_map=None, quantization_config=None)
        return family.from_hub(config, preprocessor)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"Cannot use {name}: {error}. Choose another model, such as facebook/w2v-bert-2.0."
        ) from error


def architecture_from_json(
    saved: Mapping[str, Any], families: Mapping[str, type[Architecture]]
) -> Architecture:
    """The inverse of `Architecture.to_json`."""
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
    name = fields.pop("family", None)
    family = families.get(name)
    if family is None:
        raise UserError(f"The stored encoder is of the unknown family {name!r}. {_UPGRADE}")
    if unknown := fields.keys() - {field.name for field in dataclasses.fields(family)}:
        raise UserError(f"The stored encoder has the unknown setting {min(unknown)!r}. {_UPGRADE}")
    try:
        return family(**fields)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"The stored encoder's settings are damaged: {error}. Restore them from a copy."
        ) from error
