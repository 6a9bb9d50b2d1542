"""Writes docs/flags.md from the configs. A test fails when the page is out of date."""

import itertools
from pathlib import Path

from deepspeech_tf.cli.command import flag_description, flag_form
from deepspeech_tf.cli.main import COMMAND_NAMES, load_command
from deepspeech_tf.settings import Setting, settings_of
from deepspeech_tf.storage.atomic import write_text

PAGE = Path(__file__).with_name("flags.md")
_INTRODUCTION = """\
# Flags

Generated from the configs by `./run python docs/flag_reference.py`. Each flag is shown with its
default. In Python, a flag is the config field of the same name.

Every command takes `--flagfile`, with a path or the name of a file in [`flags/`](../flags). A
flagfile holds one flag a line and `#` comments, and may name other flagfiles. Later values win,
and a typed flag wins over every flagfile.
Paths in it start at the working directory. `check`, `evaluate` and `export` accept `train`'s
flagfiles, and take the flags that concern them. Typing a flag without the one that it
needs is an error."""


def reference() -> str:
    lines = [_INTRODUCTION]
    first_shown: dict[tuple[Setting, ...], str] = {}
    for command in map(load_command, sorted(COMMAND_NAMES, key=lambda name: name != "train")):
        lines += ["", f"## {command.name}", "", command.summary]
        for heading, members in itertools.groupby(
            settings_of(command.config_type), lambda s: s.group
        ):
            group = tuple(members)
            home = first_shown.setdefault(group, command.name)
            if home != command.name:
                lines += ["", f"**{heading}**: as for [{home}](#{home})."]
                continue
            lines += ["", f"| {heading} | |", "|---|---|"]
            for setting in group:
                description = flag_description(setting).replace("|", "\\|").replace("<", "\\<")
                lines.append(f"| `{flag_form(setting)}` | {description} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    write_text(PAGE, reference())
