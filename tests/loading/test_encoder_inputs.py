import numpy as np
import pytest

from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.training import run_data
from deepspeech_tf.training.resolver import Origins
from deepspeech_tf.training.run_data import read_run_data
from tests.support import runs, tones


def first_clip_and_a_way_to_lose_it(folder):
    corpus = tones.write_corpus(folder, tones.sentences(4))
    loader = read_run_data(Origins(runs.config(corpus, folder / "run")), is_chief=False).train
    return lambda: loader.inputs.read(loader.utterances[0]), (folder / "train-000.wav").unlink


def test_a_small_corpus_is_decoded_once(tmp_path):
    read, lose = first_clip_and_a_way_to_lose_it(tmp_path)
    clip = read().copy()
    lose()
    np.testing.assert_array_equal(read(), clip)
    assert read().base is None


def test_a_large_corpus_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(run_data, "_MOST_KEPT_SAMPLES", tones.RATE)
    read, lose = first_clip_and_a_way_to_lose_it(tmp_path)
    read()
    lose()
    with pytest.raises(AudioError, match="does not exist"):
        read()
