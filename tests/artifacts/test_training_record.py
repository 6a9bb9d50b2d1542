import json
import random
import shutil

import numpy as np
import pytest
import soundfile

from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.storage.atomic import write_text
from tests.support.screening import screen_for_scoring

RATE = 16000


def screened(folder, *rows):
    """Each row is a file's name, and optionally its offset, duration and channel."""
    entries = [Utterance(name, "ab", "", 0, *span[:2], "", *span[2:]) for name, *span in rows]
    write_text(folder / "rows.jsonl", "\n".join(json.dumps(row.to_json()) for row in entries))
    corpus = screen_for_scoring([folder / "rows.jsonl"], None)
    assert not corpus.rejected
    return corpus.utterances


def stored(record):
    return TrainingRecord.from_content(record.content)


@pytest.fixture
def samples(tmp_path):
    noise = np.random.default_rng(0).integers(-9000, 9000, (2, 40 * RATE, 2), np.int16)
    for name, each in zip(("talk.wav", "other.wav"), noise, strict=True):
        soundfile.write(tmp_path / name, each, RATE)
    return noise[0]


def test_audio_is_known_by_its_content_however_it_is_named_cut_or_stored(tmp_path, samples):
    shutil.copy(tmp_path / "talk.wav", tmp_path / "copy.wav")
    soundfile.write(tmp_path / "cut.flac", samples[10 * RATE : 12 * RATE], RATE)
    trained = screened(tmp_path, ("talk.wav", 10, 2), ("talk.wav", 20, 2, 0))
    expected = {
        ("copy.wav", 10, 2): True,
        ("copy.wav", 11.5, 3): True,
        ("copy.wav",): True,
        ("cut.flac",): True,
        ("talk.wav", 10, 1, 1): True,
        ("talk.wav", 21, 2): True,
        ("talk.wav", 20, 2, 1): False,
        ("talk.wav", 11.98, 3): False,
        ("talk.wav", 0, 10): False,
        ("other.wav", 10, 2): False,
    }
    found = stored(TrainingRecord.of(trained)).covers(screened(tmp_path, *expected))
    assert dict(zip(expected, found, strict=True)) == expected


def test_an_unknown_past_stays_unknown_and_what_is_known_still_counts(tmp_path, samples):
    first, second, never = rows = screened(tmp_path, *(("talk.wav", n, 1) for n in range(3)))
    assert stored(TrainingRecord()).covers([first, never]) == [None, None]
    for start, rest in ((None, False), (TrainingRecord(), None)):
        record = TrainingRecord.of([second], stored(TrainingRecord.of([first], start)))
        assert stored(record).covers(rows) == [True, True, rest]


def random_spans(count, files, seed):
    draw = random.Random(seed)
    return [
        Utterance(
            "/a/private/name.wav",
            "private words",
            *("", 0, draw.randrange(600), draw.randrange(1, 9)),
            audio_hashes=draw.randbytes(8) + random.Random(draw.randrange(files)).randbytes(8),
        )
        for _ in range(count)
    ]


def test_overlaps_agree_with_a_comparison_of_every_second():
    def seconds(row):
        return {(row.audio_hashes[8:], row.offset + n) for n in range(row.duration)}

    trained, scored = random_spans(300, 4, seed=0), random_spans(300, 5, seed=1)
    heard = set().union(*map(seconds, trained))
    record = TrainingRecord.of(trained[:100], TrainingRecord.of(trained[50:]))
    assert record.covers(scored) == [bool(seconds(row) & heard) for row in scored]


def test_the_record_is_small_and_does_not_grow_with_the_same_audio():
    rows = random_spans(5000, 10**9, seed=0)
    record = TrainingRecord.of(rows)
    assert len(record.content) < 25 * len(rows)
    assert len(TrainingRecord.of(rows[1:], record).content) <= len(record.content)
