"""`deepspeech-tf COMMAND`: hands over to that command's binary."""

import difflib
import importlib
import importlib.metadata
import sys

from deepspeech_tf.cli.command import Command, exit_status

COMMAND_NAMES = (
    "build",
    "demo",
    "check",
    "split",
    "train",
    "evaluate",
    "export",
    "transcribe",
    "search",
    "segment",
    "align",
    "build_lm",
    "tune_lm",
    "serve",
    "doctor",
)


def load_command(name: str) -> Command:
    command: Command = importlib.import_module(f"deepspeech_tf.cli.{name}").COMMAND
    return command


def _list_commands() -> None:
    print("usage: deepspeech-tf COMMAND [flags]\n")
    for name in COMMAND_NAMES:
        print(f"  {name:<11} {load_command(name).summary}")
    print("\n`deepspeech-tf COMMAND --help` lists a command's flags.")


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMAND_NAMES:
        load_command(name).main(arguments)
    elif name == "--version":
        sys.exit(exit_status(lambda: print(importlib.metadata.version("deepspeech-tf"))))
    elif name in ("--help", "-h", "help"):
        sys.exit(exit_status(_list_commands))
    else:
        close = difflib.get_close_matches(name, COMMAND_NAMES, n=1)
        cure = f"did you mean {close[0]}?" if close else f"use one of {', '.join(COMMAND_NAMES)}."
        sys.exit(f"error: {name!r} is not a command: {cure}")


if __name__ == "__main__":
    main()
