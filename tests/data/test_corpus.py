"""Every layout, written at random and read back; then damaged at random."""

import contextlib
import csv
import random

import numpy as np
import pytest

from deepspeech_tf.checking.check import CheckConfig
from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.errors import UserError
from tests.data.corpora import LAYOUTS, RATE, noise, read, write
from tests.support.screening import screen_for_training

WORDS = ["null", "NaN", "007", "1.10", '"Yes', 'no"', "a,b", "c;d", "it's", "#", "é", "कि", "你好"]
WORDS += ["\\n", "=1+1", "{", "[x]", "a\u2028b", "path", "text"]
DEBRIS = [b'"', b",", b"\t", b"|", b"\n", b"\r", b"\0", b"\xff", b"{", b"}", b"[", b"]", b":", b" "]
DEBRIS += [b"-1", b"1e999", b"null", b"../", b"\\", b"C:\\", b"\\ud800", b"\\u0000", b"(", b"~/"]

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def random_rows(rng, count):
    return [
        (
            noise(rng.randint(10, 100) / 1000, rng.getrandbits(32)),
            " ".join(rng.choices(WORDS, k=rng.randint(1, 5))),
        )
        for _ in range(count)
    ]


def assert_same_rows(found, rows):
    assert [getattr(row, "text", row) for row in found] == [text for _, text in rows]
    for row, (samples, _) in zip(found, rows, strict=True):
        np.testing.assert_array_equal(
            load_audio(row.audio, RATE, row.offset, row.duration), samples
        )


def text_files(folder):
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return [path for path in files if path.suffix not in (".wav", ".flac", ".mp3")]


@every_layout
def test_random_corpora_read_back_however_they_are_saved(tmp_path, layout):
    for seed, encoding in enumerate(["utf-8", "utf-8-sig", "utf-16", "utf-32"] * 2):
        rng, folder = random.Random(seed), tmp_path / f"a corpus é {seed}"
        rows = random_rows(rng, rng.randint(1, 8))
        path = layout(folder, rows)
        for file in text_files(folder):
            ending = rng.choice(["\n", "\r\n", "\r", "\n\n", "\r\r\n"])
            write(file, file.read_text("utf-8").replace("\n", ending), encoding)
        assert_same_rows(read(path), rows)


def test_one_list_may_hold_every_layout(tmp_path):
    corpora = [random_rows(random.Random(seed), 2) for seed in range(len(LAYOUTS))]
    paths = [f(tmp_path / f.__name__, rows) for f, rows in zip(LAYOUTS, corpora, strict=True)]
    found = list(read_corpus(paths, ReadingConfig()))
    assert_same_rows(found, [row for rows in corpora for row in rows])


@every_layout
def test_the_folder_of_a_corpus_may_be_given_by_a_relative_path(tmp_path, monkeypatch, layout):
    rows = random_rows(random.Random(0), 3)
    layout(tmp_path, rows)
    monkeypatch.chdir(tmp_path)
    found = read(".")
    monkeypatch.chdir("/")
    assert_same_rows(found, rows)


def damage(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        end = start + rng.choice([0, 0, 1, 5, 1000])
        content = content[:start] + rng.choice([b"", content[:end], *DEBRIS]) + content[end:]
    return content


@every_layout
@pytest.mark.parametrize("rounds", [40, pytest.param(3000, marks=pytest.mark.slow)])
def test_damaged_corpora_end_in_rows_or_in_our_own_errors(tmp_path, layout, rounds):
    rng = random.Random(rounds)
    path = layout(tmp_path, random_rows(rng, 3))
    files, config, kinds = text_files(tmp_path), CheckConfig(files=path), set()
    for _ in range(rounds):
        file = rng.choice(files)
        original = file.read_bytes()
        file.write_bytes(damage(original, rng))
        with contextlib.suppress(UserError):
            rows = read(path)
            kinds.update(map(type, rows))
            assert screen_for_training([path], config).rows_read == len(rows)
        file.write_bytes(original)
    assert Utterance in kinds <= {Utterance, Rejection}


@pytest.mark.parametrize(
    ("part", "manifests", "count"), [("train", ["train", "dev"], 948), ("test", ["test"], 130)]
)
def test_an4_in_its_sphinx_layout_equals_its_csv_files(an4, part, manifests, count):
    expected = {}
    for name in manifests:
        with open(an4 / f"{name}.csv", newline="") as file:
            for row in csv.DictReader(file):
                expected[str(an4 / row["wav_filename"])] = row["transcript"]
    rows = read(an4 / f"etc/an4_{part}.fileids")
    assert len(rows) == count
    assert {row.audio: row.text.lower() for row in rows} == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", b"", "lists no recordings"),
        ("m.csv", b"wav_filename,transcript\n", "lists no recordings"),
        ("m.csv", b"one,yes\n", "give it the header"),
        ("m.xlsx", b"PK\x03\x04\0\0", "save it as CSV"),
        ("m.csv.gz", b"\x1f\x8b\x08\0", "unpack it"),
        ("a.wav", b"RIFF", "is audio, not a corpus"),
    ],
)
def test_a_file_that_is_no_corpus_is_named_with_the_cure(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(write(tmp_path / name, content))
