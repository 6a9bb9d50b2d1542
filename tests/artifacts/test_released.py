"""Files that a release stored must open in every later one. Never regenerate those in released/."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from deepspeech_tf import Recognizer, TrainConfig, export, train
from tests.support import runs, tones

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=sorted(path.name for path in RELEASED.glob("*.zip")))
def release(request, tmp_path):
    zipfile.ZipFile(RELEASED / request.param).extractall(tmp_path)
    return tmp_path


def test_its_checkpoint_still_computes_what_its_export_does(release):
    clip = tones.synthesize("bad ace")
    old, new = (
        Recognizer(path).transcribe(clip)
        for path in (release / "export", export(release / "run", release / "new"))
    )
    assert old.text == new.text == "bad ace"
    np.testing.assert_allclose(
        *([word.confidence for word in t.words] for t in (old, new)), atol=1e-4
    )


def test_its_run_resumes_from_its_config(release, tone_corpus, caplog):
    saved = json.loads((release / "run/config.json").read_text())
    del saved["format_version"]
    last = saved["max_steps"]
    places = {
        "train_files": tone_corpus,
        "dev_files": tone_corpus,
        "checkpoint_dir": release / "run",
    }
    train(TrainConfig(**saved | places | {"max_steps": last + 1, "log_steps": 1}))
    assert not caplog.text.count("WARNING")
    assert runs.steps(release / "run")[-1] == last + 1 and runs.series(release / "run")[-1] < 1
