import re
import runpy
import shlex
from pathlib import Path

import pytest

from deepspeech_tf.cli.main import COMMAND_NAMES, load_command
from deepspeech_tf.settings import settings_of
from deepspeech_tf.storage.tables import write_json

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(rf"deepspeech-tf(?::\w+)?\s+({'|'.join(COMMAND_NAMES)})\b([^\n]*)")


def commands_in(page):
    blocks = re.findall(r"^ *```\w*\n(.*?)^ *```", page.read_text(), re.S | re.M)
    for name, rest in COMMAND.findall("\n".join(blocks).replace("\\\n", " ")):
        yield name, shlex.split(re.split(r"\s[|<>&]", rest)[0], comments=True)


def store_run(config):
    saved = {"format_version": 1, "train_files": config.train_files}
    write_json(Path(config.checkpoint_dir, "config.json"), saved)


def test_every_command_in_the_docs_parses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = [command for page in PAGES for command in commands_in(page)]
    assert {name for name, _ in found} == set(COMMAND_NAMES)
    for name, arguments in found:
        config, _ = load_command(name).parse(arguments)
        if name == "train" and not Path(config.checkpoint_dir).is_absolute():
            store_run(config)  # Later commands resume it.
        if name == "tune_lm" and config.output_file:  # Later commands read what it writes.
            Path(config.output_file).parent.mkdir(parents=True, exist_ok=True)
            Path(config.output_file).write_text(f"--lm_path={config.lm_path}\n")


def test_the_flag_reference_is_up_to_date():
    generator = runpy.run_path(str(ROOT / "docs/flag_reference.py"))
    assert generator["PAGE"].read_text() == generator["reference"](), "run docs/flag_reference.py"


@pytest.mark.parametrize("name", ["training", "distributed", "migrating", "pretrained"])
def test_the_training_pages_name_only_real_flags(name):
    real = {s.name for c in COMMAND_NAMES for s in settings_of(load_command(c).config_type)}
    named = re.findall(r"`--(?:no(?=bi))?(\w+)", (ROOT / f"docs/{name}.md").read_text())
    assert named and not set(named) - real - {"flagfile", "network"}  # The second is Docker's.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
