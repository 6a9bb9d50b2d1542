"""Channels, and files that were joined end to end."""

import random

import numpy as np
import pytest

from deepspeech_tf.data.audio import AudioError, load_audio, load_row
from deepspeech_tf.data.measuring import row_key
from deepspeech_tf.data.utterance import Utterance
from tests.data.audio.encoding import SAMPLES, encoded, encoded_by_ffmpeg, sweep
from tests.data.corpora import RATE, noise, write


def test_a_named_channel_is_read_alone(tmp_path):
    both = np.c_[SAMPLES, SAMPLES[::-1]]
    path = str(write(tmp_path / "a.wav", encoded(both)))
    left, right, third = (Utterance(path, "", "m", 1, 0.25, 0.5, channel=c) for c in range(3))
    np.testing.assert_array_equal(
        np.c_[load_row(left, RATE), load_row(right, RATE)], both[4000:12000]
    )
    assert row_key(left) != row_key(third)
    with pytest.raises(AudioError, match="no channel 2, for its last is 1: count channels from 0"):
        load_row(third, RATE)


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.7), (-1, 1, 1, -1)])
@pytest.mark.parametrize("lead_in", [0, 20])
def test_an_inverted_channel_does_not_cancel_the_others(gains, lead_in):
    # Until the speech starts, each microphone has only its own hiss.
    speech = np.r_[np.zeros(lead_in * RATE), sweep(1, RATE)]
    hiss = np.random.default_rng(0).normal(0, 1e-3, (len(speech), len(gains)))
    found = load_audio(encoded(np.outer(speech, gains) + hiss), RATE)
    np.testing.assert_allclose(found, speech * gains[0] * np.abs(gains).mean(), atol=5e-3)


def test_unrelated_channels_are_averaged():
    both = np.c_[SAMPLES, noise(seed=5)]
    np.testing.assert_allclose(load_audio(encoded(both), RATE), both.mean(axis=1), atol=1e-7)


@pytest.mark.parametrize(
    ("format", "subtype"), [("OGG", "VORBIS"), ("OGG", "OPUS"), ("FLAC", None), ("WAV", None)]
)
def test_joined_files_are_their_parts_in_turn(format, subtype):
    rng = random.Random(0)
    parts = [encoded(noise(seconds), RATE, format, subtype) for seconds in (0.3, 0.11, 0.7)]
    for _ in range(5):
        chosen = rng.choices(parts, k=rng.randint(2, 5))  # Ogg's serial numbers then repeat.
        expected = np.concatenate([load_audio(part, RATE) for part in chosen])
        np.testing.assert_array_equal(load_audio(b"".join(chosen), RATE), expected)
        start = rng.randrange(len(expected))
        span = load_audio(b"".join(chosen), RATE, start / RATE, 0.5)
        np.testing.assert_array_equal(span, expected[start : start + 8000])


def test_joined_files_of_two_rates_are_refused():
    with pytest.raises(AudioError, match="several files joined, whose sample rates"):
        load_audio(encoded(format="OGG") + encoded(rate=8000, format="OGG"), RATE)


def test_flac_inside_ogg_is_one_file():
    assert len(load_audio(encoded_by_ffmpeg(SAMPLES, "ogg", "flac", RATE), RATE)) == RATE
