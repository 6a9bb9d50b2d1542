"""The Colab notebook, with a folder for Drive. It installs this checkout, so it needs an index."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest

from deepspeech_tf.demo.corpus import PARTS, unpack
from deepspeech_tf.demo.run import EPOCHS

ROOT = Path(__file__).parents[2]
NOTEBOOK = nbformat.read(ROOT / "docs/colab.ipynb", nbformat.NO_CONVERT)
CELLS = {cell.id: cell.source for cell in NOTEBOOK.cells if cell.cell_type == "code"}


def test_the_notebook_is_valid_and_names_this_version():
    nbformat.validate(NOTEBOOK)
    version = (ROOT / "pyproject.toml").read_text().split('version = "')[1].split('"')[0]
    assert f"deepspeech_tf-{version}-" in CELLS["form"]


@pytest.mark.slow
def test_it_builds_a_model_and_goes_on_after_a_disconnect(tmp_path, monkeypatch):
    drive, machine, said, started = tmp_path / "My Drive", tmp_path / "content", [], []
    for part in PARTS:
        unpack(part, drive / "recordings")
    form = {"PACKAGE": str(ROOT), "RECORDINGS": drive / "recordings", "OUTPUT": drive / "model"}
    form["FLAGS"] = f"--pretrained= --speech_detector=level --epochs={EPOCHS}"
    mounted = SimpleNamespace(mount=lambda _: None, flush_and_unmount=lambda: said.append("synced"))
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(drive=mounted))
    monkeypatch.setenv("UV_CONSTRAINT", str(ROOT / "requirements.lock"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(machine / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(Path.home() / ".cache/uv"))
    popen = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )

    def run_all(show, cells):
        machine.mkdir(exist_ok=True)
        monkeypatch.chdir(machine)
        names = {"print": show}
        for cell in cells:
            exec(CELLS[cell], names)
            names |= form

    def disconnect_in_training(line, **_):
        said.append(line)
        if any(drive.glob("model/run/step-*.npz")):
            started[-1].kill()

    with pytest.raises(RuntimeError, match="The command stopped"):
        run_all(disconnect_in_training, CELLS)
    assert "Ready to train.\n" in said and not (drive / "model/export").exists()

    shutil.rmtree(machine / "cache", ignore_errors=True)
    run_all(lambda line, **_: said.append(line), [cell for cell in CELLS if cell != "doctor"])
    assert any(line.startswith("Resuming from step") for line in said) and said[-1] == "synced"
    assert json.loads((drive / "model/report.json").read_text())["cer"] < 0.1
