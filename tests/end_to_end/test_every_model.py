"""Every cell, direction and precision overfits a few utterances, exports and transcribes them."""

import pytest

from deepspeech_tf import Recognizer, TrainConfig, export, train
from tests.support import runs, tones

TEXTS = ["bad", "ace e", "abba", "dec"]
CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
QUICK = [("gru", False, "mixed_float16")]
SLOW = [(cell, both, "float32") for cell in CELLS for both in (True, False)]
SLOW += [("lstm", True, "mixed_float16"), ("lstm", False, "mixed_bfloat16")]
SLOW += [("rnn_relu", True, "mixed_bfloat16")]


def transcripts(folder, count):
    recognizer = Recognizer(export(folder / "run", folder / "export"))
    return [recognizer.transcribe(folder / f"train-{n:03}.wav").text for n in range(count)]


@pytest.mark.parametrize(
    ("rnn_type", "bidirectional", "precision"),
    QUICK + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW],
)
def test_overfits_exports_and_transcribes(tmp_path, rnn_type, bidirectional, precision):
    corpus = tones.write_corpus(tmp_path, TEXTS)
    settings = {"rnn_type": rnn_type, "bidirectional": bidirectional, "precision": precision}
    train(
        runs.config(
            corpus,
            tmp_path / "run",
            max_steps=100,
            batch_size=4,
            **settings,
            **tones.NO_AUGMENTATION,
        )
    )
    assert transcripts(tmp_path, len(TEXTS)) == TEXTS


@pytest.mark.slow
def test_the_defaults_learn_short_clips_at_8_khz(tmp_path):
    corpus = tones.write_corpus(tmp_path, tones.WORDS * 4, rate=8000, seconds=0.2)
    train(TrainConfig(train_files=corpus, checkpoint_dir=tmp_path / "run"))
    tones.write_corpus(tmp_path, tones.WORDS, seed=1, rate=8000, seconds=0.2)
    assert transcripts(tmp_path, len(tones.WORDS)) == list(tones.WORDS)
