"""What every command shares: flags, `--help`, logs on stderr and the exit status."""

import dataclasses
import io
import itertools
import logging
import os
import signal
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import app, flags
from absl import logging as absl_logging
from tqdm import tqdm

from deepspeech_tf.acoustic import Export
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import TrainingStopped, UserError
from deepspeech_tf.flag_parsing import bundled_flagfiles, parse
from deepspeech_tf.settings import Setting, Settings, settings_of

log = logging.getLogger("deepspeech_tf")

_PROGRAM = "deepspeech-tf"
_SIGPIPE = 13  # Windows has no name for it.


@dataclasses.dataclass(frozen=True)
class Command:
    """A binary. `action` takes the config, then the positional arguments if `arguments` names
    any, and may return an exit status. It imports TensorFlow itself, so `--help` need not.
    """

    name: str
    summary: str
    config_type: type[Settings]
    action: Callable[..., int | None]
    arguments: str = ""
    shares_flagfiles_with: type[Settings] = Settings
    """A config whose flagfiles this command accepts, taking the flags that concern it."""
    build_config: Callable[..., Settings] | None = None
    """Makes the config from the flags given, where the rest do not simply take their defaults."""

    def parse(self, argv: Sequence[str]) -> tuple[Any, list[str]]:
        others = [setting.name for setting in settings_of(self.shares_flagfiles_with)]
        config, positional = parse(self.config_type, argv, others, self.build_config)
        if positional and not self.arguments:
            raise UserError(
                f"{self.name} takes only flags, and got {positional[0]!r}: write --name=value, "
                "with commas and no spaces in a list."
            )
        return config, positional

    def run(self, argv: Sequence[str]) -> int:
        """Run with the arguments after the command's name, and return the exit status."""
        return exit_status(lambda: self._act(argv))

    def _act(self, argv: Sequence[str]) -> int | None:
        if {"--help", "-h", "--helpfull", "--helpshort"} & set(argv):
            usage = f"deepspeech-tf {self.name} [flags] {self.arguments}".rstrip()
            print(help_text(usage, self.summary, self.config_type))
            return 0
        config, positional = self.parse(argv)
        return self.action(config, positional) if self.arguments else self.action(config)

    def main(self, argv: Sequence[str] | None = None) -> None:
        arguments = sys.argv[1:] if argv is None else argv
        if os.getpid() == 1:
            # A container's first process is not ended by a signal that it does not handle.
            signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
        # absl's global flags, which TensorFlow adds to, stay out of the command's own.
        app.run(lambda _: self.run(arguments), flags_parser=lambda given: flags.FLAGS(given[:1]))


def with_stored_decoder(config_type: type[DecoderConfig]) -> Callable[..., Settings]:
    """A `build_config` that takes the decoder flags which were not given from the export."""

    def build(**given: Any) -> Settings:
        config = config_type(**given)
        if not given.get("export_dir"):
            return config
        try:
            stored = Export(given["export_dir"]).decoder
        except UserError:
            if not config.lm_path and given.keys() & {"lm_alpha", "lm_beta"}:
                raise  # The parser would blame the weights for lacking a language model.
            return config  # The command reports a bad export in its own time.
        return config.over(stored)

    return build


def program_to_type() -> str:
    """A checkout's ./run leaves the program off the user's PATH, so there it needs its folder."""
    script = Path(sys.executable).with_name(_PROGRAM)
    was_typed = Path(sys.argv[0]).is_symlink()  # uv and pipx put a link on the PATH.
    if script.is_file() and script.parent.is_relative_to(Path.cwd()) and not was_typed:
        return f"./{script.relative_to(Path.cwd())}"
    return _PROGRAM


def exit_status(action: Callable[[], int | None]) -> int:
    """Run `action`, and turn each ordinary way for it to end into a message and a status."""
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A corpus may be in a script that the encoding lacks, as Windows's does for a pipe.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = action() or 0
        if sys.stdout is not None:
            sys.stdout.flush()
        return status
    except UserError as error:
        log.error("%s", error)
        return 1
    except MemoryError:
        log.error("Out of memory: stop other programs, or give this one more.")
        return 1
    except TrainingStopped as stop:
        log.info("%s", stop)
        return 128 + stop.signal_number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader left, as `head` does. Python's last flush would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + _SIGPIPE


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + self.format(record), file=sys.stderr)  # Keeps a progress bar whole.
        sys.stderr.flush()


def _log_to_stderr() -> None:
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    absl_logging.set_verbosity(absl_logging.ERROR)


def flag_form(setting: Setting) -> str:
    """The flag as it is typed, with its default."""
    if setting.kind is bool:
        return f"--[no]{setting.name} ({'on' if setting.default else 'off'})"
    if setting.is_list:
        return f"--{setting.name}={','.join(map(str, setting.default))}"
    return f"--{setting.name}={'' if setting.default is None else setting.default}"


def flag_description(setting: Setting) -> str:
    rule = setting.rule
    notes = [
        rule.help,
        "Required." if rule.required else "",
        "Comma-separated." if setting.is_list else "",
        f"One of {', '.join(rule.choices)}." if rule.choices else "",
        f"{rule.bounds().capitalize()}." if rule.bounds() else "",
        f"Needs {rule.needs.what}." if rule.needs else "",
    ]
    return " ".join(filter(None, notes))


def help_text(usage: str, summary: str, config_type: type[Settings]) -> str:
    lines = [f"usage: {usage}", "", summary]
    for group, settings in itertools.groupby(settings_of(config_type), lambda s: s.group):
        lines += ["", f"{group}:"]
        for setting in settings:
            lines += [f"  {flag_form(setting)}", _indented(flag_description(setting))]
    if settings_of(config_type):
        bundled = ", ".join(bundled_flagfiles())
        about = "A file with one flag a line. Later files win, and typed flags win over all. "
        about += f"Bundled: {bundled}."
        lines += ["", "Flagfiles:", "  --flagfile=", _indented(about)]
    return "\n".join(lines)


def _indented(text: str) -> str:
    margin = " " * 6
    return textwrap.fill(
        text, 88, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )
