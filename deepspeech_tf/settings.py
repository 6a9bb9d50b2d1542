"""How a setting is declared. Flags, validation, saved configs and the reference derive from it."""

import dataclasses
import functools
import inspect
import logging
import math
import numbers
import os
import re
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_Part = TypeVar("_Part", bound="Settings")


@dataclasses.dataclass(frozen=True)
class Needs:
    """What must hold for a setting to have an effect, in words and as a test of the config."""

    what: str
    holds: Callable[[Any], object]


@dataclasses.dataclass(frozen=True)
class Rule:
    """All that is declared about a setting beside its name, type and default."""

    help: str
    choices: tuple[str, ...] = ()
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    required: bool = False
    is_path: bool = False
    is_output: bool = False
    """A path at which the command writes one file."""
    needs: Needs | None = None
    replaces: str | None = None
    """Another way to give the same setting: the later of the two flags wins."""

    def bounds(self) -> str:
        limits = {
            "at least": self.at_least,
            "above": self.above,
            "at most": self.at_most,
            "below": self.below,
        }
        return " and ".join(f"{k} {limit:.12g}" for k, limit in limits.items() if limit is not None)

    def allows(self, number: float) -> bool:
        return (
            math.isfinite(number)
            and (self.at_least is None or number >= self.at_least)
            and (self.above is None or number > self.above)
            and (self.at_most is None or number <= self.at_most)
            and (self.below is None or number < self.below)
        )


def setting(default: Any, help: str, **rule: Any) -> Any:
    """Declare a field. Its type is bool, int, float or str, a tuple of one, or one `| None`."""
    rule.setdefault("is_path", rule.get("is_output", False))
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **rule)})


@dataclasses.dataclass(frozen=True)
class Setting:
    """One declared field, as the flag parser and the reference see it."""

    name: str
    group: str
    kind: type
    is_list: bool
    is_optional: bool
    default: Any
    rule: Rule
    group_needs: Needs | None = None

    def unmet_need(self, config: Any) -> Needs | None:
        """What `config` lacks for this setting to have an effect."""
        needs = (self.group_needs, self.rule.needs)
        return next((need for need in needs if need and not need.holds(config)), None)

    def clean(self, value: Any) -> Any:
        """`value` in its declared type, or an error that names the flag."""
        if self.rule.required and not value:
            raise UserError(f"--{self.name} is required. {self.rule.help}")
        if value is None and self.is_optional:
            return None
        if not self.is_list:
            return self._clean_item(value)
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self._clean_item(item) for item in items)

    def _clean_item(self, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        accepted = {float: numbers.Real, int: numbers.Integral}.get(self.kind, self.kind)
        flag, rule = f"--{self.name}={value}", self.rule
        if not isinstance(value, accepted) or (isinstance(value, bool) and self.kind is not bool):
            raise UserError(f"{flag} has the wrong type: give {self.kind.__name__}.")
        value = self.kind(value)
        if rule.choices and value not in rule.choices:
            raise UserError(f"{flag} is not known: choose one of {', '.join(rule.choices)}.")
        if self.kind in (int, float) and not rule.allows(value):
            raise UserError(f"{flag} is out of range: it must be {rule.bounds() or 'finite'}.")
        if rule.is_path and _URL.match(value):
            raise UserError(
                f"{flag} is a URL, and only local paths are opened: mount the bucket "
                "(gcsfuse, mountpoint-s3) or copy the files, and give that path."
            )
        return os.path.expanduser(value) if rule.is_path else value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings; the first line of its docstring is its heading in `--help`.

    A command's config inherits the groups that it takes, so its fields are its flags.
    A group may define `_check(self)` for rules that span fields; every group's is run.
    Its `_needs`, if it has one, holds for each of its settings.
    """

    __slots__ = ("_named",)  # Not in vars(), which holds the settings alone.
    is_complete = True
    """If not, it only overrides a config that is chosen later, and is checked as part of that."""

    def __new__(cls, **given: Any) -> Self:
        config = super().__new__(cls)
        object.__setattr__(config, "_named", frozenset(given))
        return config

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **given_settings(self)), ()

    def __post_init__(self) -> None:
        for declared in settings_of(type(self)):
            object.__setattr__(self, declared.name, declared.clean(getattr(self, declared.name)))
        for group in reversed(type(self).__mro__) if self.is_complete else [type(self)]:
            if "_check" in vars(group):
                vars(group)["_check"](self)


def settings_of(config_type: type[Settings]) -> tuple[Setting, ...]:
    """Every setting of a config, grouped in the order of its base classes."""
    return _settings_of(typing.cast(type, config_type))


@functools.cache
def _settings_of(config_type: type) -> tuple[Setting, ...]:
    hints = typing.get_type_hints(config_type)
    fields = {field.name: field for field in dataclasses.fields(config_type)}
    found: dict[str, Setting] = {}
    for group in config_type.__mro__:
        for name in inspect.get_annotations(group):
            hint, field = hints[name], fields[name]
            is_list = typing.get_origin(hint) is tuple
            is_optional = isinstance(hint, types.UnionType)
            kind = typing.get_args(hint)[0] if is_list or is_optional else hint
            heading = (group.__doc__ or "").splitlines()[0].rstrip(".")
            rules = field.metadata["rule"], vars(group).get("_needs")
            found.setdefault(
                name, Setting(name, heading, kind, is_list, is_optional, field.default, *rules)
            )
    return tuple(found.values())


def given_settings(config: Settings) -> dict[str, Any]:
    """The settings that were chosen, as flags or as arguments, and not left to their defaults."""
    named = config._named  # type: ignore[attr-defined]
    return {k: v for k, v in vars(config).items() if k in named or v != getattr(type(config), k)}


def warn_of_idle_settings(config: Settings, *, at_defaults_too: bool = True) -> None:
    """Name each given setting that has no effect."""
    given = given_settings(config)
    for declared in settings_of(type(config)):
        value = given.get(declared.name)
        is_chosen = value and (at_defaults_too or value != declared.default)
        if is_chosen and (need := declared.unmet_need(config)):
            log.warning("--%s has no effect without %s.", declared.name, need.what)


def shown(value: object) -> object:
    """A setting's value as it is typed."""
    return ",".join(map(str, value)) or "empty" if isinstance(value, tuple) else value


def part(group: type[_Part], config: Settings) -> _Part:
    """The settings of `group` alone, from a larger config. Those not given there stay so."""
    given, values = given_settings(config), vars(config)
    names = [each.name for each in settings_of(group) if each.name in values]
    return group(**{n: values[n] for n in names if n in given or values[n] != getattr(group, n)})


def known_fields(stored: Mapping[str, Any], dataclass: Any) -> Mapping[str, Any]:
    """`stored`, unless it has an entry that `dataclass` lacks and would silently leave out."""
    if unknown := stored.keys() - {field.name for field in dataclasses.fields(dataclass)}:
        raise UserError(
            f"This release lacks the stored setting {min(unknown)!r}: upgrade deepspeech-tf."
        )
    return stored


def changed_flags(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Each difference between two sets of settings, in words."""
    return [
        f"--{name} was {shown(old[name])} and is now {shown(new[name])}"
        for name in old
        if name in new and old[name] != new[name]
    ]
