import numpy as np
import pytest

from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.decoding.words import Transcript, Word
from deepspeech_tf.speech.activity import detect
from deepspeech_tf.speech.level import LevelDetector
from deepspeech_tf.speech.voices import Voices, cluster


@pytest.mark.parametrize("is_told", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_voices_are_found_though_some_speak_less(seed, is_told):
    random, count = np.random.default_rng(seed), 1 + seed % 3
    voices = random.permutation([*range(count)] * 8 + [0] * 20)
    points = random.normal(0, 0.5, (count, 30))[voices] + random.normal(0, 0.2, (len(voices), 30))
    found = cluster(points, random.uniform(50, 300, len(voices)), count if is_told else None)
    assert len(set(zip(voices, found, strict=True))) == len(set(found)) == count


@pytest.mark.parametrize("stretches", [1, 2])
def test_there_may_be_fewer_stretches_than_speakers(stretches):
    assert len(set(cluster(np.eye(stretches), np.ones(stretches), 3))) == stretches


def turns_of_two(an4, speakers=("fash", "mwhw"), rate=16000):
    clips = [[load_audio(f, rate) for f in sorted(an4.glob(f"wav/*/{s}/*"))] for s in speakers]
    longest = [sorted(each, key=len)[-6:] for each in clips]
    return [clip for pair in zip(*longest, strict=True) for clip in pair]


@pytest.mark.parametrize("rate", [8000, 16000, 22050])
@pytest.mark.parametrize("speakers", [("fash", "mwhw"), ("fash", "fbbh")])
def test_two_real_voices_are_told_apart(an4, speakers, rate):
    turns = [np.pad(clip, rate // 10) for clip in turns_of_two(an4, speakers, rate)]
    edges, voices = np.cumsum([0, *map(len, turns)]) / rate, Voices(rate)
    list(voices.watch(detect(turns, LevelDetector(), rate)))
    words = tuple(Word("x", at, at, 1) for at in (edges[:-1] + edges[1:]) / 2)
    given = voices.labelled(Transcript("", words), 2).words
    assert [word.speaker for word in given] == ["speaker 1", "speaker 2"] * 6
