import numpy as np
import pytest

from deepspeech_tf.speech.activity import Activity, Sound
from deepspeech_tf.speech.level import LevelDetector
from deepspeech_tf.speech.turns import PauseRule, TurnEnd, TurnFinder, TurnStart
from tests.support.live import room, talk
from tests.support.tones import RATE, sentences, synthesize

LEVEL = LevelDetector()


def turns_of(chunks, rule, detector=LEVEL, may_take_back=True):
    """Each turn's start and end in seconds, and its audio."""
    finder, found = TurnFinder(RATE, rule, detector, may_take_back=may_take_back), []
    parts = [part for chunk in chunks for part in finder.feed(chunk)]
    for part in parts + (finder.commit() if finder.is_in_turn else []):
        if isinstance(part, TurnStart):
            start, blocks = part.seconds, []
        elif isinstance(part, TurnEnd):
            audio = np.concatenate(blocks)
            found.append((start, part.seconds, audio[: len(audio) - part.later_samples]))
        else:
            blocks.append(part)
    return found


@pytest.mark.parametrize("seed", range(8))
def test_turns_hold_the_speech_however_the_audio_is_cut(seed):
    random = np.random.default_rng(seed)
    parts, spoken = [room(random.choice([0, 2]))], []
    for text in sentences(4, seed):
        start = sum(map(len, parts)) / RATE
        parts += [synthesize(text), room(random.uniform(0.7, 3)) * random.integers(2)]
        spoken.append((start + 0.1, start + len(parts[-2]) / RATE - 0.12))
    audio = np.concatenate(parts) * np.float32(10 ** random.uniform(-1.5, 0))
    chunks = np.split(audio, np.cumsum(random.choice([0, 1, 37, 320, 999, 8000], 100)))
    turns = turns_of(chunks, PauseRule(0.5))

    assert [turn[:2] for turn in turns] == [turn[:2] for turn in turns_of([audio], PauseRule(0.5))]
    for (start, end, samples), (first, last) in zip(turns, spoken, strict=True):
        assert first - 0.35 < start < first
        assert end == pytest.approx(last + 0.57, abs=0.1)
        np.testing.assert_array_equal(samples, audio[round(start * RATE) : round(end * RATE)])


@pytest.mark.parametrize("seed", range(6))
def test_putting_off_the_levels_changes_no_turn(seed, monkeypatch):
    random = np.random.default_rng(seed)
    audio = talk(*(part for text in sentences(8, seed) for part in (text, random.uniform(0, 1.2))))
    audio = audio * np.repeat(10 ** random.uniform(-2, 0, 99), RATE)[: len(audio)].astype("f")
    rule, has_paused = PauseRule(random.choice([0.2, 0.5, 0.9])), TurnFinder._has_paused
    put_off = [turn[:2] for turn in turns_of([audio], rule)]

    def after_hearing_each_tick(finder, steps, rule):
        has_paused(finder, 0, rule)
        return has_paused(finder, steps, rule)

    monkeypatch.setattr(TurnFinder, "_has_paused", after_hearing_each_tick)
    assert put_off == [turn[:2] for turn in turns_of([audio], rule)] and len(put_off) > 1


@pytest.mark.parametrize(("pause_seconds", "count"), [(0.3, 3), (1, 2), (2.5, 1)])
def test_the_rule_says_which_pauses_count(pause_seconds, count):
    audio = talk("bad", 0.4, "cab", 1.5, "ace")
    assert len(turns_of([audio], PauseRule(pause_seconds))) == count


@pytest.mark.parametrize("silence_seconds", [0, 2])
def test_a_long_first_vowel_is_kept_though_no_floor_was_known(silence_seconds):
    vowel = 0.2 * np.sin(np.arange(RATE * 7 // 10, dtype=np.float32) / 5)
    audio = np.concatenate([room(silence_seconds) * 0, vowel, synthesize("ace")[RATE // 10 :]])
    ((start, *_),) = turns_of([audio], PauseRule(0.5))
    assert silence_seconds - 0.2 <= start <= silence_seconds


def test_a_quiet_voice_is_heard_after_a_loud_one():
    faint = room(6) + np.pad(0.03 * synthesize("cccc", seconds=1), (3 * RATE, 2 * RATE))
    turns = turns_of([synthesize("ace"), faint], PauseRule(0.5, threshold=0.4))
    starts = [turn[0] - len(synthesize("ace")) / RATE for turn in turns[1:]]
    assert starts == pytest.approx([2.8], abs=0.15)


def test_a_higher_threshold_needs_louder_speech():
    audio = room(3) + np.pad(0.007 * synthesize("cccc", seconds=1), RATE)
    assert [len(turns_of([audio], PauseRule(0.5, threshold=t))) for t in (0.3, 1)] == [1, 0]


@pytest.mark.parametrize("gain", [0, 1, 50])
def test_steady_noise_and_clicks_start_no_turn_and_are_not_kept(gain):
    audio = gain * room(20)
    audio[RATE::RATE] = 0.9
    finder = TurnFinder(RATE, PauseRule(0.5), LEVEL, may_take_back=True)
    assert finder.feed(audio) == [] and finder.uncommitted_samples < 2 * RATE


def test_endless_speech_is_cut_at_a_breath_or_else_anyway():
    run = " ".join(sentences(130))[:205]
    turns = turns_of([talk(run, 0.2, run * 2)], PauseRule(1))
    assert turns[0][1] == pytest.approx(16.8, abs=0.15)
    assert turns[1][1] - turns[1][0] == pytest.approx(30, abs=0.1)
    assert turns[2][0] == turns[1][1]


def test_without_a_rule_everything_is_one_turn():
    audio = talk(1, "bad", 3, "cab", 1.234)
    ((start, end, samples),) = turns_of(np.array_split(audio, 7), None)
    assert (start, end) == (0, len(audio) / RATE)
    np.testing.assert_array_equal(samples, audio)


class Scripted:
    """Hears speech wherever the audio is above 0.2, and a new speaker where it turns negative."""

    def activity(self, samples, rate):
        steps = samples[: len(samples) // 160 * 160].reshape(-1, 160).mean(axis=1)
        sounds = np.where(abs(steps) > 0.2, Sound.SPEECH, Sound.NOISE)
        return Activity(sounds, np.append(False, steps[1:] * steps[:-1] < -0.04), True)


def under_clatter(*parts):
    """Each part is an offset and its seconds. The clatter hides every pause from the level."""
    offsets = np.concatenate([np.full(round(seconds * RATE), value) for value, seconds in parts])
    clatter = np.resize(synthesize("abcde" * 9, seconds=3), len(offsets))
    return (offsets + clatter).astype(np.float32)


@pytest.mark.parametrize(
    ("middle", "cut_at"), [((0, 0.7), 2.35), ((-0.5, 9), 2), ((0, 0.3), None), ((0.5, 1), None)]
)
def test_the_detector_cuts_a_long_turn_at_a_pause_or_a_new_speaker(middle, cut_at):
    audio = under_clatter((0.5, 2), middle, (0.5, 4))[: 7 * RATE]
    turns = turns_of(np.array_split(audio, 33), PauseRule(0.5), Scripted())
    assert [end for _, end, _ in turns[:-1]] == pytest.approx([cut_at] if cut_at else [], abs=0.02)
    np.testing.assert_array_equal(np.concatenate([samples for *_, samples in turns]), audio)


def test_what_a_streaming_model_has_heard_is_never_taken_back():
    audio = under_clatter((0.5, 14), (0, 0.7), (0.5, 1), (0, 1))
    turns = turns_of([audio], PauseRule(0.5), Scripted(), may_take_back=False)
    assert [end for _, end, _ in turns] == pytest.approx([16, 16.7])
