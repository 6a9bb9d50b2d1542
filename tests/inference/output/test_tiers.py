"""The tiers that `transcribe` writes, as pympi, praatio and our own reader see them."""

import itertools
import random
import shutil

import pympi
import pytest
from praatio import textgrid as praat

from deepspeech_tf.decoding.words import Word
from deepspeech_tf.inference.output.elan import eaf
from deepspeech_tf.inference.output.textgrid import textgrid
from deepspeech_tf.inference.output.tiers import LONGEST_SECONDS, LinkedAudio
from tests.data.corpora import read, write

TEXTS = ["yes", "<b>", "a&b", 'say"so"', "]]>", "é", "!", "12"]


def random_words(seed):
    rng, words, now = random.Random(seed), [], 0.0
    for _ in range(rng.randint(1, 200)):
        start = now + rng.choices([0, 0.04, 0.3, 2], [40, 40, 18, 2])[0]
        now = start + rng.choice([0, 0.02, 0.3, 0.8])
        words.append(Word(rng.choice(TEXTS), start, now, 1, is_doubtful=len(words) % 3 == 0))
    return words


def read_by_pympi(path):
    document = pympi.Elan.Eaf(str(path))
    return {
        name: sorted(entry[:3] for entry in document.get_annotation_data_for_tier(name))
        for name in document.get_tier_names()
    }


def read_by_praatio(path):
    grid = praat.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="error")
    return {
        tier.name: [(round(a * 1000), round(b * 1000), text) for a, b, text in tier.entries]
        for tier in grid.tiers
    }


both_formats = pytest.mark.parametrize(
    ("writer", "name", "reference"),
    [(eaf, "a.checked.eaf", read_by_pympi), (textgrid, "a.checked.TextGrid", read_by_praatio)],
)


@both_formats
@pytest.mark.parametrize("seed", range(8))
def test_tiers_hold_every_word_in_utterances_fit_to_train_on(
    tmp_path, writer, name, reference, seed
):
    words, audio = random_words(seed), write(tmp_path / "a.wav", b"")
    source = LinkedAudio(str(audio), words[-1].end + 0.1, tmp_path / name)
    tiers = reference(write(source.target, writer(words, source)))
    assert list(tiers) == ["utterances", "words", "doubtful"]
    marked = [each for each, word in zip(tiers["words"], words, strict=True) if word.is_doubtful]
    assert tiers["doubtful"] == marked
    assert [text for *_, text in tiers["words"]] == [word.word for word in words]
    assert [t / 1000 for t, *_ in tiers["words"]] == pytest.approx(
        [w.start for w in words], abs=0.01
    )
    for start, end, text in tiers["utterances"]:
        assert text == " ".join(word for a, b, word in tiers["words"] if start <= a < b <= end)
        assert 0 <= start < end <= round(source.seconds * 1000)
        assert end - start < 1000 * LONGEST_SECONDS + 700
    assert " ".join(text for *_, text in tiers["utterances"]).split() == [w.word for w in words]
    for tier, intervals in tiers.items():
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(intervals))
        rows = read(source.target, tier=tier)
        ours = [
            (round(r.offset * 1000), round((r.offset + r.duration) * 1000), r.text) for r in rows
        ]
        assert ours == intervals and {(r.audio, r.speaker) for r in rows} == {(str(audio), "")}


@both_formats
def test_silence_gives_empty_tiers(tmp_path, writer, name, reference):
    assert reference(write(tmp_path / name, writer([]))) == {
        "utterances": [],
        "words": [],
        "doubtful": [],
    }


def test_the_link_survives_an_odd_name_and_a_move(tmp_path):
    audio = write(tmp_path / "old/tapes/a & b%20<1>.wav", b"")
    target = tmp_path / "old/drafts/x.checked.eaf"
    write(target, eaf([Word("yes", 1, 2, 1)], LinkedAudio(str(audio), 3, target)))
    [link] = pympi.Elan.Eaf(str(target)).get_linked_files()
    assert (link["MEDIA_URL"], link["MIME_TYPE"]) == (f"file://{audio}", "audio/x-wav")
    shutil.move(tmp_path / "old", tmp_path / "new")
    [row] = read(tmp_path / "new/drafts", tier="utterances")
    assert (row.audio, row.offset, row.duration) == (
        str(tmp_path / "new/tapes" / audio.name),
        0.7,
        1.6,
    )
