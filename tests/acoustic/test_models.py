"""A checkpoint and its export are one acoustic model to the commands that score."""

import numpy as np
import pytest

from deepspeech_tf.acoustic import BestCheckpoint, Export, checkpoint
from deepspeech_tf.cli import build_lm, tune_lm
from deepspeech_tf.data.corpus import read_rows
from deepspeech_tf.data.screening import screen
from deepspeech_tf.data.settings import TranscriptConfig
from tests.support import tones


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    return tones.write_corpus(tmp_path_factory.mktemp("dev"), tones.sentences(9, seed=4), seed=4)


def test_three_devices_give_each_row_what_the_export_gives(
    tone_checkpoint, tone_export, dev, monkeypatch
):
    config = TranscriptConfig()
    rows = screen(read_rows([dev], config), config, None).utterances
    monkeypatch.setattr(checkpoint, "visible_devices", lambda: ["/CPU:0", "/CPU:1", "/CPU:2"])
    found = dict(BestCheckpoint(tone_checkpoint).over_rows(rows, 2))
    expected = dict(Export(tone_export).over_rows(rows, 9))
    assert sorted(found) == sorted(expected) == list(range(9))
    for index, log_probs in expected.items():
        np.testing.assert_allclose(found[index], log_probs, atol=1e-3)


def test_an_export_gets_the_language_model_of_its_checkpoint(
    tone_checkpoint, tone_export, tone_corpus, dev, tmp_path
):
    results, lm, tuned = [], tmp_path / "lm.arpa", tmp_path / "lm.flags"
    for model in (f"--checkpoint_dir={tone_checkpoint}", f"--export_dir={tone_export}"):
        flags = [model, f"--lm_path={lm}"]
        assert build_lm.COMMAND.run([*flags, f"--files={tone_corpus}"]) == 0
        assert tune_lm.COMMAND.run([*flags, f"--dev_files={dev}", f"--output_file={tuned}"]) == 0
        results.append([lm.read_text(), tuned.read_text()])
        lm.unlink()
        tuned.unlink()
    assert results[0] == results[1] and "--lm_alpha" in results[0][1]
