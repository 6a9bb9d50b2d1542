import csv
import json
import os
import random

import pytest

from deepspeech_tf.checking.check import CheckConfig
from deepspeech_tf.data import measuring
from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.data.rejections import (
    report_skipped_rows,
)
from deepspeech_tf.data.spelling import Spelling
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import choose_encoder
from tests.data.corpora import HEADER, RATE, mozilla, noise, write, write_clip, write_lines
from tests.support.screening import screen_for_scoring, screen_for_training

CONFIG = CheckConfig(files="unused")


def screen(path, cache_dir=None, **settings):
    config = CheckConfig(files=path, **settings)
    return screen_for_training([path], config, cache_dir)


def faults(corpus):
    return [(row.line, row.kind) for row in corpus.rejected]


@pytest.fixture
def troubled(tmp_path):
    texts = ["Yes!", "...", "q" * 100, "zzz", "gone", "empty", "bad"]
    path = mozilla(tmp_path, [(noise(31 if text == "zzz" else 0.5), text) for text in texts])
    (tmp_path / "audio/u004.wav").unlink()
    write_clip(tmp_path / "audio/u005.wav", [])
    write(tmp_path / "audio/u006.wav", "not audio")
    return path


@pytest.fixture
def decoded(monkeypatch):
    """The name of every file that is decoded."""
    names, measure = [], measuring.measure

    def record(row):
        names.append(os.path.basename(row.audio))
        return measure(row)

    monkeypatch.setattr(measuring, "measure", record)
    return names


def test_training_keeps_what_can_be_learnt_and_takes_its_alphabet_from_that(troubled):
    corpus = screen(troubled)
    assert [(row.text, row.duration) for row in corpus.utterances] == [("yes", 0.5)]
    kinds = ["empty_text", "unalignable", "too_long", "missing_audio", "empty_audio"]
    assert faults(corpus) == list(enumerate([*kinds, "unreadable_audio"], 3))
    assert corpus.alphabet.symbols == ("e", "s", "y")


def test_scoring_keeps_every_row_with_readable_audio(troubled):
    corpus = screen_for_scoring([troubled], TextConfig())
    assert [row.text for row in corpus.utterances] == ["yes", "", "q" * 100, "zzz"]
    assert corpus.rows_read == 7


def test_one_frame_too_few_is_named(tmp_path):
    text = "ab" * 37 + "cc"  # 76 labels, and a blank between the repeats.
    clips = [noise((76 * choose_encoder(CONFIG).frame_samples + extra) / RATE) for extra in (0, 1)]
    corpus = screen(mozilla(tmp_path, [(clip, text) for clip in clips]))
    assert [row.line for row in corpus.utterances] == [3]
    assert corpus.rejected[0].reason.startswith("the transcript needs 77 frames")
    assert corpus.rejected[0].reason.endswith("give 76")


def test_unknown_symbols_reject_their_row_and_a_given_alphabet_wins(tmp_path):
    path = mozilla(tmp_path, [(noise(), "AB"), (noise(), "ABC")])
    capitals = write(tmp_path / "alphabet.txt", "B\nA\n")
    corpus = screen(path, alphabet_config_path=capitals, text_casing="lower")
    assert faults(corpus) == [(2, "unknown_symbols"), (3, "unknown_symbols")]
    assert "--text_casing" in corpus.rejected[0].cure
    config = CheckConfig(files=path, alphabet_config_path=capitals)
    corpus = screen_for_training([path], config)
    assert corpus.alphabet.symbols == ("B", "A")
    assert [row.reason for row in corpus.rejected] == ["the alphabet lacks 'C'"]
    given = Spelling(TextConfig(), Alphabet(tuple("abc")))
    assert not screen_for_training([path], config, None, given).rejected


def test_frames_are_counted_for_labels_and_not_for_characters(tmp_path):
    path = mozilla(
        tmp_path,
        [
            (noise(4 * choose_encoder(CONFIG).frame_samples / RATE), t)
            for t in ("nga" * 2, "ng" * 3, "ga")
        ],
    )
    corpus = screen(path, alphabet_config_path=write(tmp_path / "alphabet.txt", "a\nng\n"))
    assert faults(corpus) == [(3, "unalignable"), (4, "unknown_symbols")]


def test_a_generated_alphabet_encodes_its_own_corpus(tmp_path):
    rng = random.Random(0)
    codes = [
        *range(0x20, 0x250),
        *range(0x300, 0x370),
        *range(0x900, 0x980),
        *range(0x2000, 0x2030),
    ]
    texts = ["x" + "".join(map(chr, rng.choices(codes, k=8))) for _ in range(100)]
    write_clip(tmp_path / "a.wav")
    entries = (json.dumps({"audio_filepath": "a.wav", "text": text}) for text in texts)
    corpus = screen(write_lines(tmp_path / "m.json", entries))
    assert len(corpus.utterances) == 100
    for row in corpus.utterances:
        assert corpus.alphabet.decode(corpus.alphabet.encode(row.text)) == row.text


def test_a_measured_duration_gives_the_samples_that_are_loaded(tmp_path):
    rng, entries = random.Random(0), []
    for rate in (8000, 11025, 22050, 32000, 44100):
        write_clip(tmp_path / f"{rate}.wav", noise(rng.uniform(0.3, 0.4), rate=rate), rate)
        for _ in range(10):
            offset, duration = (rng.choice([None, rng.uniform(0.01, 0.29)]) for _ in range(2))
            span = {"offset": offset, "duration": duration}
            entries.append(json.dumps({"audio_filepath": f"{rate}.wav", "text": "a", **span}))
    corpus = screen(write_lines(tmp_path / "m.json", entries))
    assert len(corpus.utterances) == 50
    for row in corpus.utterances:
        samples = load_audio(row.audio, RATE, row.offset, row.duration)
        assert len(samples) == round(row.duration * RATE)


def test_a_segment_may_overshoot_a_little_and_a_whole_file_is_as_long_as_it_is(tmp_path):
    write_clip(tmp_path / "a.wav", noise(2))
    spans = ["1,1.25", ",2000", "1,1.75", "2.5,1"]
    lines = ["audio_filepath,offset,duration,text", *(f"a.wav,{span},yes" for span in spans)]
    corpus = screen(write_lines(tmp_path / "m.csv", lines))
    assert [row.duration for row in corpus.utterances] == [1.0, 2.0]
    assert faults(corpus) == [(4, "bad_span"), (5, "bad_span")]


def test_a_restart_decodes_only_what_changed_or_failed(troubled, tmp_path, decoded):
    first = screen(troubled, tmp_path / "cache")
    decoded.clear()
    assert screen(troubled, tmp_path / "cache") == first
    assert decoded == ["u004.wav", "u005.wav", "u006.wav"]
    assert len(screen(troubled, tmp_path / "cache", max_duration=40).utterances) == 2

    same_time, same_size = tmp_path / "audio/u000.wav", tmp_path / "audio/u001.wav"
    modified = same_time.stat().st_mtime_ns
    os.utime(write_clip(same_time, noise(0.75)), ns=(modified, modified))
    os.utime(same_size, (1, 1))
    decoded.clear()
    assert screen(troubled, tmp_path / "cache").utterances[0].duration == 0.75
    assert decoded[:3] == ["u000.wav", "u001.wav", "u004.wav"]


def test_an_interrupted_check_keeps_what_it_measured(tmp_path, decoded):
    path = mozilla(tmp_path, [(noise(0.1), "a")] * 3)

    def interrupt(_, row, *rest):
        if row.line == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        screen_for_training([path], CONFIG, tmp_path / "cache", observe=interrupt)
    decoded.clear()
    screen(path, tmp_path / "cache")
    assert decoded == ["u002.wav"]


def test_a_cache_that_fails_changes_nothing_and_the_corpus_is_never_written(troubled, tmp_path):
    files = sorted(tmp_path.rglob("*"))
    expected = screen_for_training([troubled], CONFIG, tmp_path / "cache", writes=False)
    assert screen(troubled, troubled / "not a folder") == expected
    assert sorted(tmp_path.rglob("*")) == files
    screen(troubled, tmp_path / "cache")
    [stored] = (tmp_path / "cache").glob("*/*")
    content = stored.read_bytes()
    altered = content.replace(b"\xe0\x3f", b"\xf0\x3f")  # Half a second becomes one.
    assert altered != content
    for damaged in (b"", content[:100], altered):
        stored.write_bytes(damaged)
        assert screen(troubled, tmp_path / "cache") == expected


def test_training_is_refused_above_the_allowed_share(tmp_path):
    write_clip(tmp_path / "a.wav")

    def report(kept, **settings):
        path = write(tmp_path / "m.csv", HEADER + "a.wav,yes\n" * kept + "gone.wav,no\n")
        report_skipped_rows(screen(path), CheckConfig(files=path, **settings), None)

    report(19)
    report(1, max_rejected_share=1)
    with pytest.raises(UserError, match=r"1 of 19 rows \(5.3%\).*--max_rejected_share"):
        report(18)
    with pytest.raises(UserError, match="None of the 1 rows"):
        report(0, max_rejected_share=1)


def test_skipped_rows_are_listed_as_text_even_when_training_is_refused(troubled, tmp_path, caplog):
    with troubled.open("a") as file:
        file.write('=1+1\x1b[2J,"unclosed\n')
    listing = tmp_path / "rejected.csv"
    with pytest.raises(UserError):
        report_skipped_rows(screen(troubled), CONFIG, listing)
    rows = list(csv.DictReader(listing.read_text().splitlines()))
    assert [row["line"] for row in rows] == list("3456789")
    assert rows[-1]["audio"].startswith("'=1+1")
    assert "--max_duration=30 drops 0.01 hours (31 s)" in caplog.text
    assert not any("\x1b" in message for message in caplog.messages)

    report_skipped_rows(screen(mozilla(tmp_path, [(noise(), "yes")])), CONFIG, listing)
    assert len(listing.read_text().splitlines()) == 1


def test_rows_carry_the_hashes_of_their_audio_from_the_cache_too(troubled, tmp_path, decoded):
    def hashes():
        corpus = screen_for_scoring([troubled], None, tmp_path / "cache")
        return {row.audio: row.audio_hashes for row in corpus.utterances}

    first = hashes()
    decoded.clear()
    assert hashes() == first
    assert {len(each) for each in first.values()} == {16}
    assert not {os.path.basename(audio) for audio in first} & set(decoded)
