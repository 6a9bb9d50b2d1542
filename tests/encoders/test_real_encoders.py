"""Real weights on real speech, beside transformers: pytest -m pretrained -s."""

import csv
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from deepspeech_tf.encoders.pretrained.published import open_pretrained
from deepspeech_tf.model.mode import Mode
from tests.support.pretrained import load_encoder, padded

pytestmark = pytest.mark.pretrained
LICENCES = {
    "facebook/w2v-bert-2.0": "mit",
    "openai/whisper-tiny": "apache-2.0",
    "facebook/wav2vec2-base-960h": "apache-2.0",
}


@pytest.fixture(scope="module")
def speech():
    """Two clips of different lengths, and their transcripts."""
    folder = Path(__file__).resolve().parents[3] / "shared/data/librispeech"
    if not (folder / "dev.csv").exists():
        pytest.skip("needs LibriSpeech in ../shared/data/librispeech")
    with open(folder / "dev.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:2]
    clips = [soundfile.read(folder / row["wav_filename"], dtype="float32")[0] for row in rows]
    return clips, [row["transcript"] for row in rows]


def encode(encoder, clips):
    features, lengths = encoder.front_end(*map(tf.constant, padded(clips, extra=1234)))
    taps = list(range(1, len(encoder.blocks)))
    outputs, frames = encoder(features, lengths, mode=Mode(), taps=taps)
    return [
        {"features": features[row, : lengths[row]], "layers": np.stack(outputs)[:, row, :count]}
        for row, count in enumerate(frames)
    ]


def relative_error(actual, expected):
    """Of the worst layer."""
    assert actual.shape == expected.shape
    norms = [np.linalg.norm(values, axis=(-2, -1)) for values in (actual - expected, expected)]
    return np.max(norms[0] / norms[1])


@pytest.mark.parametrize("name", LICENCES)
def test_every_layer_matches_transformers(name, speech):
    pytest.importorskip("transformers")
    from tests.support import with_transformers

    assert open_pretrained(name).licence == LICENCES[name]
    ours = encode(load_encoder(name), speech[0])
    model, extractor = with_transformers.load(name)
    for actual, clip in zip(ours, speech[0], strict=True):
        expected = with_transformers.run(model, extractor, clip)
        errors = {key: float(relative_error(actual[key], expected[key])) for key in actual}
        print(name, errors)
        assert max(errors.values()) < 2e-4


def test_float16_stays_near_float32(speech):
    exact, rounded = (
        encode(load_encoder("facebook/w2v-bert-2.0", 12, precision=precision), speech[0][1:])[0]
        for precision in ("float32", "float16")
    )
    error = relative_error(rounded["layers"], exact["layers"])
    print("float16", error)
    assert error < 0.05


def test_the_finished_english_model_transcribes(speech):
    name = "facebook/wav2vec2-base-960h"
    symbols, kernel, bias = open_pretrained(name).ctc_head()
    best = (encode(load_encoder(name), speech[0])[0]["layers"][-1] @ kernel + bias).argmax(1)
    labels = best[(np.diff(best, prepend=-1) != 0) & (best != len(symbols))]
    assert "".join(symbols[label] for label in labels).strip().lower() == speech[1][0]
