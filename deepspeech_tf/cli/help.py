"""The text of `--help`."""

import itertools
import textwrap

from deepspeech_tf.cli.flagfiles import bundled_flagfiles
from deepspeech_tf.config.settings import Setting, Settings, settings_of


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
