import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from deepspeech_tf import UserError, export
from deepspeech_tf.exporting import saved_model
from tests.support import tones

TEXTS = ["cab abba", "e", "dec bad ace"]


@pytest.fixture(scope="module")
def loaded(tone_export):
    return tf.saved_model.load(str(tone_export / "1"))


def wav(text, rate=tones.RATE, channels=1):
    file = io.BytesIO()
    soundfile.write(file, np.tile(tones.synthesize(text)[:, None], channels), rate, format="WAV")
    return file.getvalue()


def test_rows_do_not_depend_on_padding_or_neighbours(loaded):
    serve, clips = loaded.signatures["serving_default"], [tones.synthesize(text) for text in TEXTS]
    audio = np.full((3, 20_001), np.nan, np.float32)
    for row, clip in zip(audio, clips, strict=True):
        row[: len(clip)] = clip
    together = serve(audio=audio, lengths=np.int32([len(clip) for clip in clips]))
    assert [text.decode() for text in together["text"].numpy()] == TEXTS
    for row, clip in enumerate(clips):
        alone = serve(audio=clip[None], lengths=np.int32([len(clip)]))["log_probs"][0]
        assert together["frame_lengths"][row] == len(alone)
        np.testing.assert_allclose(together["log_probs"][row, : len(alone)], alone, atol=1e-4)


@pytest.mark.parametrize(("samples", "length"), [(0, 0), (5, 5), (5, 999), (5, -1)])
def test_tiny_audio_and_wrong_lengths_give_one_frame(loaded, samples, length):
    audio = np.zeros((1, samples), np.float32)
    result = loaded.signatures["serving_default"](audio=audio, lengths=np.int32([length]))
    assert result["log_probs"].shape[:2] == (1, 1) and np.isfinite(result["log_probs"]).all()


def test_the_wav_signature_downmixes_and_refuses_another_rate(loaded):
    serve = loaded.signatures["serving_wav"]
    texts = serve(wav=tf.constant([wav(TEXTS[0]), wav(TEXTS[2], channels=2)]))["text"]
    assert [text.decode() for text in texts.numpy()] == TEXTS[::2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="16000 Hz"):
        serve(wav=tf.constant([wav("e", rate=8000)]))


def test_it_runs_with_tensorflow_alone(tone_export, tmp_path):
    (tmp_path / "clip.wav").write_bytes(wav("bed"))
    script = """
import sys
sys.modules.update(deepspeech_tf=None, tensorflow_io=None)
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
print(model.signatures["serving_wav"](wav=tf.io.read_file(sys.argv[2])[None])["text"][0].numpy())
"""
    command = [sys.executable, "-c", script, tone_export / "1", tmp_path / "clip.wav"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "b'bed'"


def test_versions_count_up_and_a_wrong_export_is_not_published(
    tone_checkpoint, tone_export, tmp_path, monkeypatch
):
    shutil.copytree(tone_export / "1", tmp_path / "9")
    assert export(tone_checkpoint, tmp_path) == tmp_path / "10"

    def load_spoilt(path):
        model = real_load(path)
        model.weights[0].assign(model.weights[0] * 2)
        return model

    real_load = tf.saved_model.load
    monkeypatch.setattr(saved_model.tf.saved_model, "load", load_spoilt)
    with pytest.raises(UserError, match="not published"):
        export(tone_checkpoint, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9", "README.md"]


def test_an_export_clears_a_killed_one_and_spares_one_under_way(
    tone_checkpoint, tmp_path, monkeypatch
):
    (tmp_path / ".0123abcd.partial/content/variables").mkdir(parents=True)
    names = ["outer", "inner"]

    def write(model, spec, version):
        version.mkdir(exist_ok=True)
        (version / names.pop(0)).touch()
        if names:
            export(tone_checkpoint, tmp_path)

    monkeypatch.setattr(saved_model, "write_verified", write)
    export(tone_checkpoint, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2", "README.md"]
    assert (tmp_path / "1/inner").exists() and (tmp_path / "2/outer").exists()


def test_a_plain_export_warns_of_nothing(tone_checkpoint, tmp_path, caplog):
    export(tone_checkpoint, tmp_path, speech_detector="level")
    assert [each.message for each in caplog.records if each.levelname == "WARNING"] == []
