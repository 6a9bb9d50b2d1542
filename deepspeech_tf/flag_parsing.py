"""From a command line to a config, through absl flags derived from the config's fields."""

import difflib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Setting, Settings, settings_of
from deepspeech_tf.text.lines import as_text

_KINDS: dict[type, tuple[Any, str]] = {
    bool: (flags.BooleanParser, "true or false"),
    int: (flags.IntegerParser, "a whole number"),
    float: (flags.FloatParser, "a number"),
    str: (flags.ArgumentParser, "text"),
}
_PACKAGE = Path(__file__).resolve().parent
_MAX_BYTES = 1 << 20


class _SettingParser(flags.ArgumentParser):
    def __init__(self, setting: Setting) -> None:
        self._setting = setting

    def parse(self, argument: str) -> Any:
        setting = self._setting
        if not argument and setting.is_optional:
            return None
        parser, expected = _KINDS[setting.kind]
        try:
            if setting.is_list:
                items = filter(None, map(str.strip, argument.split(",")))
                return setting.clean([parser().parse(item) for item in items])
            return setting.clean(parser().parse(argument))
        except ValueError:
            raise UserError(f"--{setting.name}={argument} is not {expected}: give one.") from None


def parse(
    config_type: type[Settings],
    argv: Sequence[str],
    others: Sequence[str] = (),
    build: Callable[..., Any] | None = None,
) -> tuple[Any, list[str]]:
    """The config that `argv` gives, and the arguments that are not flags.

    A flagfile may also hold the flags in `others`, which are skipped. `build` makes the config
    from the flags given.
    """
    settings = {setting.name: setting for setting in settings_of(config_type)}
    values = flags.FlagValues()
    for name, setting in settings.items():
        parser, is_boolean = _SettingParser(setting), setting.kind is bool
        flags.DEFINE(parser, name, None, setting.rule.help, values, boolean=is_boolean)
    positional: list[str] = []
    typed: set[str] = set()
    # Typed flags go last, so that they win over every flagfile.
    for text, origin in sorted(_arguments(argv, settings, positional), key=lambda arg: not arg[1]):
        name = _flag_name(text, settings, others)
        if origin and name not in settings and name in others:
            continue
        try:
            _set(values, settings, name, text)
        except (UserError, flags.Error, ValueError) as error:
            raise UserError(f"{origin}: {error}" if origin else str(error)) from None
        if not origin:
            typed.add(name)
    config = (build or config_type)(
        **{name: values[name].value for name in settings if values[name].present}
    )
    for name in sorted(typed):
        rule = settings[name].rule
        if rule.replaces in typed:
            raise UserError(f"--{name} and --{rule.replaces} set the same thing: give only one.")
        if config.is_complete and (need := settings[name].unmet_need(config)):
            raise UserError(f"--{name} has no effect without {need.what}: add that, or drop it.")
    return config, positional


def _arguments(
    argv: Sequence[str], settings: dict[str, Setting], positional: list[str]
) -> Iterator[tuple[str, str]]:
    """Each flag as `--name=value` and its place in a flagfile. The rest goes to `positional`."""
    remaining = iter(argv)
    for text in remaining:
        name = text.lstrip("-")
        if text == "--":
            positional.extend(remaining)
        elif text == "-" or not text.startswith("-"):
            positional.append(text)
        else:
            if name == "flagfile" or (name in settings and settings[name].kind is not bool):
                value = next(remaining, "--")
                if value.startswith("--"):
                    raise UserError(f"--{name} needs a value: write --{name}=VALUE.")
                text, name = f"--{name}={value}", f"{name}={value}"
            if name.startswith("flagfile="):
                yield from read_flagfile(name.partition("=")[2])
            else:
                yield text, ""


def _flag_name(text: str, settings: dict[str, Setting], others: Sequence[str]) -> str:
    name = text.lstrip("-").partition("=")[0]
    known = {*settings, *others}
    return name if name in known or name.removeprefix("no") not in known else name[2:]


def _set(values: flags.FlagValues, settings: dict[str, Setting], name: str, text: str) -> None:
    if name not in settings:
        close = difflib.get_close_matches(name, [*settings, "flagfile"], n=1)
        cure = f"did you mean --{close[0]}?" if close else "--help lists the flags."
        raise UserError(f"--{name} is not a flag of this command: {cure}")
    values(["", text])
    if replaced := settings[name].rule.replaces:
        values[replaced].value = settings[replaced].default


def bundled_settings(config_type: type[Settings], name: str) -> dict[str, Any]:
    """Those that a bundled flagfile gives, whatever file of its name the working folder has."""
    given, _ = parse(config_type, [f"--flagfile={bundled_flagfiles()[name]}"], build=dict)
    return dict(given)


def bundled_flagfiles() -> dict[str, Path]:
    # A checkout keeps them beside the package, a wheel inside it.
    folder = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"
    return {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}


def read_flagfile(name: str, parents: tuple[Path, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each flag of a file or a bundled name with its "file:line", and nested flagfiles expanded."""
    path = _locate(name, parents[-1].parent if parents else Path())
    if path.resolve() in parents:
        raise UserError(f"--flagfile={name} includes itself: remove that line.")
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
        lines = as_text(io.BytesIO(raw)).read()
    except (OSError, UnicodeError) as error:
        raise UserError(f"--flagfile={name} cannot be read as UTF-8 text: {error}") from error
    if len(raw) > _MAX_BYTES:
        raise UserError(f"--flagfile={name} is over 1 MB: is it the right file?")
    for number, line in enumerate(map(str.strip, lines.splitlines()), 1):
        if not line or line.startswith(("#", "//")):
            continue
        if not line.startswith("-"):
            raise UserError(f"{path}:{number}: write one flag a line, as --name=value.")
        line = re.sub(r"^(-+\w+)\s+(=\s*)?", r"\1=", line)
        if line.lstrip("-").startswith("flagfile="):
            yield from read_flagfile(line.partition("=")[2], (*parents, path.resolve()))
        else:
            yield line, f"{path}:{number}"


def _locate(name: str, beside: Path) -> Path:
    bundled = bundled_flagfiles()
    for path in (beside / Path(name).expanduser(), Path(name), bundled.get(name)):
        if path is not None and path.exists() and not path.is_dir():
            return path
    raise UserError(f"--flagfile={name} is no file: give a path, or one of {', '.join(bundled)}.")
