import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.speech import cutter
from deepspeech_tf.speech.activity import Activity, DetectedAudio, Sound, detect, runs
from deepspeech_tf.speech.level import LevelDetector

MODEL = DeepSpeech2Config(audio_sample_rate=8000)
RATE = MODEL.audio_sample_rate


def cut(blocks, model):
    return cutter.cut(detect(blocks, LevelDetector(), RATE), model)


def noise(random, seconds, level):
    return random.normal(0, level, round(seconds * RATE)).astype(np.float32)


def babble(random, seconds):
    """Loud noise that swells and fades like syllables, without a pause."""
    samples = noise(random, seconds, 0.1)
    return samples * (1.1 + np.sin(np.arange(len(samples), dtype=np.float32) * 30 / RATE))


def recording(random, seconds, longest_speech=4.0):
    """Speech parted by room noise and digital silence, and which samples are speech."""
    parts, is_speech = [], []
    while sum(map(len, parts)) < seconds * RATE:
        speech = babble(random, random.uniform(0.1, longest_speech))
        pause = noise(random, random.choice([0.05, 0.2, 0.4, 1, 14]), random.choice([0, 1e-3]))
        parts += [speech, pause]
        is_speech += [np.ones(len(speech), bool), np.zeros(len(pause), bool)]
    return np.concatenate(parts), np.concatenate(is_speech)


def spans(segments):
    return [(segment.start, len(segment.samples), segment.shared_frames) for segment in segments]


@pytest.mark.parametrize(
    ("speech_seconds", "pause_seconds", "pause_level", "is_whole"),
    [(3, 2, 0, True), (13, 0.7, 1e-3, True), (6, 2, 1e-3, False), (6, 0.4, 0, False)],
)
def test_a_short_recording_or_one_utterance_stays_whole(
    speech_seconds, pause_seconds, pause_level, is_whole
):
    random = np.random.default_rng(0)
    speech, pause = babble(random, speech_seconds), noise(random, pause_seconds, pause_level)
    audio = np.concatenate([speech, pause, speech, noise(random, 2, 0)])
    segments = list(cut(np.array_split(audio, 7), MODEL))
    assert (spans(segments) == [(0, len(audio), 0)]) == is_whole


def test_a_distant_voice_after_a_near_one_is_kept():
    random = np.random.default_rng(0)
    voices = np.concatenate([babble(random, 15), babble(random, 20) / 80])
    segments = cut([voices + noise(random, 35, 1e-3)], MODEL)
    assert sum(len(p.samples) - p.shared_frames * MODEL.frame_samples for p in segments) > 32 * RATE


@pytest.mark.parametrize("seed", range(30))
def test_all_speech_is_kept_and_only_declared_overlaps_repeat(seed):
    random = np.random.default_rng(seed)
    audio, is_speech = recording(random, 120, longest_speech=random.choice([3, 12, 40]))
    segments = list(cut([audio], MODEL))

    covered = np.zeros(len(audio), bool)
    for segment in segments:
        where = slice(segment.start, segment.start + len(segment.samples))
        np.testing.assert_array_equal(segment.samples, audio[where])
        assert len(segment.samples) <= 10 * RATE
        covered[where] = True
    # A sound's last moment, after a dip, may be taken for a click in the pause.
    assert all(end - start <= 0.05 * RATE for start, end in runs(is_speech & ~covered))
    assert segments[-1].shared_frames == 0
    for segment, following in itertools.pairwise(segments):
        overlap = segment.start + len(segment.samples) - following.start
        if segment.shared_frames:
            assert overlap == segment.shared_frames * MODEL.frame_samples <= len(following.samples)
            assert len(segment.samples) % MODEL.frame_samples == 0
        else:
            assert overlap <= 0


@pytest.mark.parametrize("seed", range(4))
def test_segments_do_not_depend_on_block_sizes(seed):
    random = np.random.default_rng(seed)
    audio, _ = recording(random, 100, longest_speech=15)
    blocks = np.split(audio, np.sort(random.integers(0, len(audio), 50)))
    assert spans(cut(blocks, MODEL)) == spans(cut([audio], MODEL))


@pytest.mark.parametrize("gap_seconds", [0.2, 1, 45])
def test_digital_silence_stays_out_of_the_segments(gap_seconds):
    random = np.random.default_rng(0)
    clips = [[noise(random, 0.1, 1e-3), babble(random, 2)] for _ in range(16)]
    gap = np.zeros(round(gap_seconds * RATE), np.float32)
    segments = list(cut([part for clip in clips for part in (*clip, gap)], MODEL))
    assert len(segments) == len(clips)
    assert max((segment.samples == 0).sum() for segment in segments) <= 0.15 * RATE


@pytest.mark.parametrize("seconds", [0, 0.001, 0.3, 5, 100])
@pytest.mark.parametrize("kind", ["zeros", "offset", "hiss", "rumble", "hum", "padded hiss"])
def test_silence_and_faint_steady_noise_give_no_segment(kind, seconds):
    hiss = noise(np.random.default_rng(0), seconds, 0.01)
    audio = {
        "zeros": hiss * 0,
        "offset": hiss * 0 + 0.2,
        "hiss": hiss,
        "rumble": np.convolve(np.append(hiss, 0), 0.99 ** np.arange(500) / 8)[: len(hiss)],
        "hum": hiss / 30 + 0.01 * np.sin(np.arange(len(hiss)) * 2 * np.pi * 50 / RATE),
        "padded hiss": np.pad(hiss, RATE),
    }[kind]
    assert list(cut([audio.astype(np.float32)], MODEL)) == []


@pytest.mark.parametrize("seconds", [3, 60])
def test_faint_speech_and_speech_in_heavy_noise_are_kept(seconds):
    random = np.random.default_rng(0)
    speech = babble(random, seconds)
    for audio in (speech / 1000, speech + noise(random, seconds, 0.1)):
        assert sum(len(segment.samples) for segment in cut([audio], MODEL)) >= 0.99 * len(audio)


def test_an_endless_recording_is_read_only_a_little_ahead():
    random = np.random.default_rng(0)
    seconds_read = itertools.count(1)
    blocks = (babble(random, 1) for _ in seconds_read)
    *_, last = itertools.islice(cut(blocks, MODEL), 20)
    assert next(seconds_read) - last.start / RATE <= 90


@pytest.mark.parametrize("seed", range(10))
def test_a_quiet_voice_under_hiss_loses_no_syllable(seed):
    random = np.random.default_rng(seed)
    audio, is_speech = noise(random, 70, 0.004), np.zeros(70 * RATE, bool)
    for start in range(RATE, 68 * RATE, 2 * RATE):
        size, gain = round(random.uniform(0.1, 0.8) * RATE), random.choice([0.006, 0.1])
        audio[start : start + size] += gain * np.sin(np.arange(size) * random.uniform(0.2, 0.6))
        is_speech[start : start + size] = True
    for segment in cut([audio], MODEL):
        is_speech[segment.start :][: len(segment.samples)] = False
    assert not is_speech.any()


@pytest.mark.parametrize(
    ("depth", "knows_speakers", "expected"),
    [
        (12, True, [(260, 540), (800, 240), (1460, 280), (1760, 480)]),
        (12, False, [(260, 280), (560, 240), (800, 240), (1460, 280), (1760, 480)]),
        (0, True, [(280, 230), (580, 220), (800, 210), (1480, 230), (1780, 430)]),
    ],
)
def test_only_a_pretrained_model_hears_across_a_pause_of_one_speaker(
    depth, knows_speakers, expected
):
    parts = [("NOISE", 300), ("SPEECH", 200), ("SILENCE", 100), ("SPEECH", 400), ("NOISE", 200)]
    sounds = np.concatenate([np.full(steps, Sound[name]) for name, steps in parts * 2])
    activity = Activity(sounds, np.isin(np.arange(len(sounds)), [800, 1790]), knows_speakers)
    model = SimpleNamespace(audio_sample_rate=RATE, frame_samples=160, pretrained_depth=depth)
    segments = cutter.cut([DetectedAudio(np.zeros(80 * len(sounds)), activity, True)], model)
    assert [(each.start // 80, len(each.samples) // 80) for each in segments] == expected


@pytest.mark.parametrize(("before", "start"), [(Sound.SILENCE, 0), (Sound.NOISE, 480)])
def test_a_clip_that_opens_with_music_does_not_stay_whole(before, start):
    sounds = np.repeat([before, Sound.SPEECH], [500, 300])
    clip = DetectedAudio(np.zeros(80 * 800), Activity(sounds, np.zeros(800, bool), True), True)
    assert [segment.start // 80 for segment in cutter.cut([clip], MODEL)] == [start]
