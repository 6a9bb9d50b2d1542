import contextlib
import gzip
import json
import random
import sys
import tarfile

import numpy as np
import pytest

from deepspeech_tf.cli import check
from deepspeech_tf.data.audio import AudioError, load_row
from deepspeech_tf.data.audio.sources import tar as tar_source
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from tests.data.audio.encoding import encoded
from tests.data.corpora import RATE, noise, read, write
from tests.support.shards import SHARD_WRITERS, parquet, tar

CLIPS = [noise(0.2 + n / 50, seed=n) for n in range(5)]
A, B = map(encoded, CLIPS[:2])


def texts(path, **flags):
    return [getattr(row, "text", None) or row.reason for row in read(path, **flags)]


def link(kind, target):
    member = tarfile.TarInfo()
    member.type, member.linkname = kind, target
    return member


@pytest.mark.parametrize("layout", SHARD_WRITERS)
@pytest.mark.parametrize("seed", range(3))
def test_rows_come_back_and_survive_check_and_a_move(tmp_path, layout, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(tar_source, "_IN_MEMORY_BYTES", rng.choice([0, 1 << 20]))
    clips = rng.choices(CLIPS, k=rng.randint(3, 12))
    rows = [
        (
            encoded(clip, format=rng.choice(["WAV", "FLAC"])),
            rng.choice(["ya", "ሰ ላ", "null"]),
            f"s{n}",
        )
        for n, clip in enumerate(clips)
    ]
    SHARD_WRITERS[layout](tmp_path / "old/corpus", rows, per_shard=rng.randint(1, 4))
    kept = tmp_path / "old/kept.jsonl"
    assert check.COMMAND.run([f"--files={tmp_path}/old/corpus", f"--output_file={kept}"]) == 0
    (tmp_path / "old").rename(tmp_path / "new")
    for found in (read(tmp_path / "new/corpus"), read(tmp_path / "new/kept.jsonl")):
        assert [(row.text, row.speaker) for row in found] == [row[1:] for row in rows]
        for row, clip in zip(found, clips, strict=True):
            np.testing.assert_array_equal(load_row(row, RATE), clip)


@pytest.mark.parametrize(
    "members",
    [
        {
            "./d/a.wav": A,
            "./d/b.flac": B,
            "./d/._a.wav": "x",
            "./d/b.txt": "go",
            "./d/a.txt": "yes",
        },
        {"1.2.wav": A, "1.2.txt": "yes\r\n", "1.3.wav": B, "1.3.txt": "go".encode("utf-8-sig")},
        {"a.audio.wav": A, "a.transcript.txt": "yes", "b.audio.wav": B, "b.transcript.txt": "go"},
        {"a.WAV": A, "a.normalized.txt": "yes", "a.original.txt": "1", "b.wav": B, "b.lab": "go"},
        {"a.mp3": A, "a.json": '{"wav": "x/a.mp3", "text": "yes"}', "b.mp3": B, "b.txt": "go"},
    ],
)
def test_webdataset_dialects(tmp_path, members):
    assert texts(write(tmp_path / "0.tar", tar(members))) == ["yes", "go"]


def test_times_of_the_original_recording_cut_nothing(tmp_path, caplog):
    row = {"audio": {"bytes": A}, "text": "yes", "begin_time": 80.0, "end_time": 80.2, "channel": 3}
    (found,) = read(write(tmp_path / "a.parquet", parquet([row])))
    np.testing.assert_array_equal(load_row(found, RATE), CLIPS[0])
    assert "begin_time is not applied" in caplog.text


def test_a_manifest_cuts_a_member_and_nemo_repeats_one(tmp_path):
    write(tmp_path / "audio_3.tar", tar({"a.wav": A}))
    row = {"audio_filepath": "a-sub1.wav", "shard_id": 3, "offset": 0.1, "text": "x"}
    for manifest in (
        write(tmp_path / "m.csv", "file,offset,text\naudio_3.tar#a.wav,0.1,x"),
        write(tmp_path / "sharded_manifests/manifest_3.json", json.dumps(row)),
    ):
        np.testing.assert_array_equal(load_row(read(manifest)[0], RATE), CLIPS[0][1600:])
    with pytest.raises(UserError, match="NeMo's, give its manifest"):
        read(tmp_path / "audio_3.tar")


def test_parquet_columns_are_chosen_and_may_hold_only_paths(tmp_path):
    row = {"clean": A, "noisy": {"bytes": B}, "sentence": "yes", "gloss": "oui"}
    path = write(tmp_path / "a.parquet", parquet([row]))
    with pytest.raises(UserError, match="--audio_column=clean"):
        read(path)
    (found,) = read(path, audio_column="noisy", text_column="gloss")
    assert found.text == "oui" and (load_row(found, RATE) == CLIPS[1]).all()

    pyarrow = pytest.importorskip("pyarrow")
    audio = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    schema = pyarrow.schema({"audio": audio, "text": pyarrow.string()})
    for content in (
        parquet([{"audio": {"path": "a.wav"}, "text": "yes"}], schema),
        parquet([{"path": "a.wav", "text": "yes"}]),
    ):
        assert read(write(path, content))[0].audio == str(tmp_path / "a.wav")


def test_splits_are_kept_apart_and_named_by_patterns(tmp_path):
    for name in ("train-9", "train-10", "train-11", "test-0"):
        write(tmp_path / f"data/{name}.tar", tar({"a.wav": A, "a.txt": name}))
    with pytest.raises(UserError, match=r"(?s)data/test-\*\.tar.*data/train-\*\.tar"):
        read(tmp_path)
    assert texts(tmp_path / "data/train-*.tar") == ["train-9", "train-10", "train-11"]
    assert texts(tmp_path / "data/train-{9..10}.tar") == ["train-9", "train-10"]
    with pytest.raises(UserError, match=r"train-12\.tar does not exist"):
        read(tmp_path / "data/train-{9..999999999}.tar")


def test_an_archive_beside_an_unpacked_corpus_is_left_alone(tmp_path):
    write(tmp_path / "corpus.tar.gz", b"the download")
    write(tmp_path / "corpus/a.wav", A), write(tmp_path / "corpus/a.txt", "yes")
    assert texts(tmp_path) == ["yes"]


def test_no_member_leads_outside_its_shard(tmp_path):
    outside = str(write(tmp_path / "outside.wav", A))
    members = {"a.wav": A, "same.wav": link(tarfile.LNKTYPE, "a.wav"), "../outside.wav": A}
    members |= {
        "soft.wav": link(tarfile.SYMTYPE, outside),
        "hard.wav": link(tarfile.LNKTYPE, outside),
    }
    members |= {name.replace(".wav", ".txt"): "yes" for name in members}
    shard = write(tmp_path / "in/0.tar", tar(members))
    heard = []
    for row in read(shard):
        with contextlib.suppress(AudioError):
            if isinstance(row, Utterance) and len(load_row(row, RATE)):
                heard.append(row.audio.partition("#")[2])
    assert heard == ["a.wav", "same.wav"]
    assert list(shard.parent.iterdir()) == [shard]


def test_joined_shards_are_read_whole_and_damage_is_a_rejection(tmp_path):
    first, second = (tar({f"{n}.txt": n, f"{n}.wav": A}) for n in "ab")
    assert texts(write(tmp_path / "0.tar", first + second)) == ["a", "b"]
    assert "twice" in texts(write(tmp_path / "1.tar", first + first))[0]
    whole = tar({"a.txt": "a", "a.wav": A, "b.txt": "b", "b.wav": B})
    header = whole.index(b"b.txt")
    for number, damaged in enumerate([whole[:header], whole.replace(b"b.txt", b"c.txt")]):
        found = texts(write(tmp_path / f"damaged-{number}.tar", damaged))
        assert found[0] == "a" and f"cut short at byte {header:,}" in found[-1]


def test_what_unpacks_to_too_much_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("deepspeech_tf.data.audio.sources.unpacking._ALWAYS_ALLOWED_BYTES", 10**6)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repeated = [{"audio": {"bytes": A}, "text": "y" * 10**5}] * 100
    for name, content in (
        ("0.tgz", gzip.compress(tar({"a.wav": bytes(10**7), "a.txt": "yes"}))),
        ("0.parquet", parquet(repeated)),
    ):
        with pytest.raises(UserError, match=f"{name} unpacks to over 50 times its size"):
            read(write(tmp_path / name, content))
    assert not [path for path in tmp_path.glob("cache/**/*") if path.is_file()]
    long_text = tar({"a.wav": A, "a.txt": "y" * 1_000_001})
    assert "over 1,000,000 bytes" in texts(write(tmp_path / "0.tar", long_text))[0]


def test_a_missing_extra_and_a_cache_that_cannot_be_written_name_their_cures(tmp_path, monkeypatch):
    path = write(tmp_path / "a.parquet", parquet([{"audio": {"bytes": A}, "text": "yes"}]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    with pytest.raises(AudioError, match="set XDG_CACHE_HOME"):
        load_row(read(path)[0], RATE)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UserError, match=r"deepspeech-tf\[parquet\]"):
        read(path)


@pytest.mark.parametrize("layout", ["webdataset", "tgz", "parquet"])
@pytest.mark.parametrize("rounds", [40, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_damaged_shard_ends_in_rows_or_in_our_own_error(tmp_path, layout, rounds):
    rng, heard = random.Random(rounds), 0
    SHARD_WRITERS[layout](tmp_path, [(encoded(CLIPS[0][:100]), "yes", "s")] * 3, per_shard=3)
    (original,) = tmp_path.iterdir()
    for number in range(rounds):
        content = bytearray(original.read_bytes())
        for _ in range(rng.randint(0, 3)):
            content[rng.randrange(len(content.rstrip(b"\0")))] = rng.randrange(256)
        content = content[: rng.choice([None, None, rng.randrange(len(content))])]
        with contextlib.suppress(UserError):
            for row in read(write(tmp_path / f"{number}-{original.name}", bytes(content))):
                heard += isinstance(row, Utterance) and len(load_row(row, RATE)) > 0
    assert 0 < heard < 3 * rounds


@pytest.mark.parametrize("name", [b"\x04text", b"\x05bytes"])
def test_parquet_whose_schema_contradicts_its_statistics_is_refused(tmp_path, name):
    whole = parquet([{"audio": {"bytes": A}, "text": "yes"}])
    optional, required = b"\x25\x02\x18" + name, b"\x25\x00\x18" + name
    assert optional in whole
    with pytest.raises(UserError, match="cannot be read as Parquet"):
        read(write(tmp_path / "a.parquet", whole.replace(optional, required)))


def test_no_zeroed_number_in_a_parquet_footer_ends_the_process(tmp_path):
    whole, read_count = parquet([{"audio": {"bytes": A}, "text": "yes"}]), 0
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    places = range(start, whole.index(b"ARROW:schema"))
    for place in (place for place in places if whole[place - 1] in b"\x15\x25"):  # Integer fields.
        damaged = write(tmp_path / f"{place}.parquet", whole[:place] + b"\0" + whole[place + 1 :])
        with contextlib.suppress(UserError):
            read_count += len(read(damaged))
    assert read_count


def test_times_in_a_text_member_never_become_words(tmp_path):
    members = {"a.wav": A, "a.txt": "0 46797 yes\n", "b.wav": B, "b.txt": "0.5\t1.5\tgo\n"}
    found = texts(write(tmp_path / "0.tar", tar(members)))
    assert found == ["yes", "the member b.txt has times of its own"]


def test_an_archive_of_librispeech_is_to_be_unpacked(tmp_path):
    members = {"README.TXT": "x", "1/1-2-0.flac": A, "1/1-2.trans.txt": "1-2-0 YES"}
    with pytest.raises(UserError, match="unpack it"):
        read(write(tmp_path / "dev-clean.tar", tar(members)))


def test_the_pattern_that_is_offered_for_one_split_takes_no_other(tmp_path):
    for name, text in {"all-0": "yes", "all-1": "go", "all-test-0": "unseen"}.items():
        write(tmp_path / f"{name}.tar", tar({"a.wav": A, "a.txt": text}))
    with pytest.raises(UserError, match="several splits") as error:
        read(tmp_path)
    patterns = str(error.value).split("\n  ")[1:]
    assert sorted(map(texts, patterns)) == [["unseen"], ["yes", "go"]]


def test_a_shard_keeps_its_splits_and_says_that_it_names_a_channel(tmp_path, caplog):
    members = {"a.wav": A, "a.json": '{"text": "yes", "split": "train", "channel_selector": 1}'}
    members |= {"b.wav": B, "b.json": '{"text": "go", "split": "test"}'}
    assert texts(write(tmp_path / "0.tar", tar(members))) == ["yes", "go"]
    assert [row.split for row in read(tmp_path / "0.tar")] == ["train", "test"]
    assert "channel_selector is not applied" in caplog.text


def test_parquet_whose_audio_has_no_bytes(tmp_path):
    pyarrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

    def shard(audio):
        table = pyarrow.table({"audio": [{"path": "a.wav", **audio}], "text": ["yes"]})
        writer.write_table(table, tmp_path / "0.parquet")
        return tmp_path / "0.parquet"

    clip = write(tmp_path / "a.wav", A)
    assert [row.audio for row in read(shard({"bytes": None}))] == [str(clip)]
    with pytest.raises(UserError, match="decoded samples"):
        read(shard({"array": [0.1, 0.2], "sampling_rate": RATE}))
