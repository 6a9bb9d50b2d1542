"""What every command shares: flags, `--help`, logs on stderr and the exit status."""

import dataclasses
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from absl import app, flags
from absl import logging as absl_logging
from tqdm import tqdm

from deepspeech_tf.artifacts.export_folder import find_version, read_description
from deepspeech_tf.cli.help import help_text
from deepspeech_tf.cli.parsing import parse
from deepspeech_tf.config.decoding import DecoderConfig
from deepspeech_tf.config.settings import Settings, settings_of
from deepspeech_tf.errors import TrainingStopped, UserError

log = logging.getLogger("deepspeech_tf")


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
            stored = read_description(find_version(given["export_dir"])).decoder
        except UserError:
            if not config.lm_path and given.keys() & {"lm_alpha", "lm_beta"}:
                raise  # The parser would blame the weights for lacking a language model.
            return config  # The command reports a bad export in its own time.
        return config.over(stored)

    return build


def print_lines(lines: Iterable[str]) -> None:
    """A corpus may be in a script that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def exit_status(action: Callable[[], int | None]) -> int:
    """Run `action`, and turn each ordinary way for it to end into a message and a status."""
    _log_to_stderr()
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
        return 128 + signal.SIGPIPE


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
