import itertools
import json
import random
import subprocess
import sys

import pytest

from deepspeech_tf.cli.split import COMMAND
from tests.data.corpora import noise, write_clip, write_lines

SETS = ("train", "dev", "test")


@pytest.fixture
def manifest(tmp_path):
    """Writes rows of (recording, speaker), each the next tenth of a second of its recording."""

    def write(rows, text="Row {}!"):
        starts, entries = {}, []
        for number, (recording, speaker) in enumerate(rows):
            starts[recording] = starts.get(recording, -1) + 1
            entry = {"audio_filepath": f"{recording}.wav", "offset": starts[recording] / 10}
            entries.append(entry | {"duration": 0.1, "text": text.format(number)})
            entries[-1] |= {"speaker": f"s{speaker}"} if speaker is not None else {}
        for recording, last in starts.items():
            write_clip(tmp_path / f"{recording}.wav", noise((last + 1) / 10, recording))
        return write_lines(tmp_path / "all.jsonl", map(json.dumps, entries))

    return write


@pytest.fixture
def split(tmp_path):
    def run(path, *flags):
        assert COMMAND.run([f"--files={path}", f"--output_dir={tmp_path / 'out'}", *flags]) == 0
        sets = {
            file.stem: [json.loads(line) for line in file.read_text().splitlines()]
            for file in (tmp_path / "out").glob("*.jsonl")
        }
        return sets, json.loads((tmp_path / "out/split_report.json").read_text())

    return run


def are_apart(sets, key):
    values = [{row[key] for row in sets[name] if key in row} for name in SETS]
    return not any(a & b for a, b in itertools.combinations(values, 2))


def texts(*row_lists):
    return sorted(row["text"] for rows in row_lists for row in rows)


@pytest.mark.parametrize("seed", range(8))
def test_no_row_is_lost_and_no_speaker_or_recording_is_in_two_sets(manifest, split, seed):
    rng = random.Random(seed)
    recordings = [rng.randrange(30) for _ in range(80)]
    rows = [(each, rng.choice([None, each, each, each, each // 4 * 4 + 1])) for each in recordings]
    sets, report = split(manifest(rows), f"--random_seed={seed}")
    assert texts(*sets.values()) == sorted(f"Row {number}!" for number in range(80))
    assert all(sets[name] for name in SETS)
    assert are_apart(sets, "speaker") and are_apart(sets, "audio_filepath")
    assert "name no speaker" in report["notes"][0]


def test_the_seed_decides_and_the_shares_are_met(manifest, split):
    path = manifest([(number, number // 2) for number in range(40)])
    sets, report = split(path, "--test_share=0.2")
    assert [len(sets[name]) for name in SETS] == [28, 4, 8]
    assert (report["kept_apart"], report["shared_sentences"]) == (["speaker", "recording"], [])
    assert split(path, "--test_share=0.2")[0] == sets
    assert split(path, "--test_share=0.2", "--random_seed=2")[0]["test"] != sets["test"]
    assert [len(split(path, "--dev_share=0")[0][name]) for name in SETS] == [36, 0, 4]


@pytest.mark.parametrize(
    ("rows", "apart", "said"),
    [
        ([(n // 2, None) for n in range(20)], ["recording"], "No speakers are named"),
        ([(n // 2, n // 10) for n in range(20)], ["recording"], "too few speakers"),
        ([(n // 2, n % 2 * n) for n in range(20)], ["recording"], "11, in 1 group"),
        ([(0, n % 5) for n in range(20)], ["speaker"], "too few recordings"),
        ([(0, None)] * 20, [], "too few recordings"),
        ([(n, n) for n in range(20)], ["speaker", "recording"], "its own speaker"),
        ([(n, n % 3) for n in range(21)], ["speaker", "recording"], "33.3% of the audio"),
    ],
)
def test_it_says_what_it_did_with_a_difficult_corpus(manifest, split, capsys, rows, apart, said):
    sets, report = split(manifest(rows))
    assert report["kept_apart"] == apart and said in capsys.readouterr().out
    assert all(sets[name] for name in SETS) and len(texts(*sets.values())) == len(rows)
    assert all(are_apart(sets, key.replace("recording", "audio_filepath")) for key in apart)


def test_copies_and_overlapping_segments_stay_together(tmp_path, split):
    write_clip(tmp_path / "a.wav", noise(4))
    write_clip(tmp_path / "copy.wav", noise(4))
    spans = [("a", 0), ("a", 0.1), ("copy", 0)]
    lines = [f"{name}.wav,{n + at},0.3,{n}" for n in range(4) for name, at in spans]
    path = write_lines(tmp_path / "m.csv", ["file,offset,duration,text", *lines])
    sets, _ = split(path, "--dev_share=0.25", "--test_share=0.25")
    assert are_apart(sets, "text") and [len(sets[name]) for name in SETS] == [6, 3, 3]


def test_a_subset_leaves_dev_and_test_alone_and_grows_by_adding(manifest, split):
    path = manifest([(number // 2, None) for number in range(40)])
    small, large = (split(path, f"--train_hours={seconds / 3600}")[0] for seconds in (0.55, 2.05))
    whole, _ = split(path)
    assert (len(small["train"]), len(large["train"]), whole["unused"]) == (5, 20, [])
    assert {*texts(small["train"])} < {*texts(large["train"])}
    assert texts(small["train"], small["unused"]) == texts(whole["train"])
    assert (small["dev"], small["test"]) == (whole["dev"], whole["test"])


def test_shared_sentences_and_unreadable_rows_are_reported(tmp_path, manifest, split, capsys):
    path = manifest([(number, None) for number in range(11)], text="The same.")
    (tmp_path / "3.wav").unlink()
    _, report = split(path)
    shared = {"set": "dev", "also_in": "train", "rows": 1, "sentences": {"the same": 1}}
    assert report["shared_sentences"][0] == shared
    assert [(row["line"], row["kind"]) for row in report["rejected"]] == [(4, "missing_audio")]
    assert "11 read = 10 written + 1 rejected" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("count", "flag", "message"),
    [
        (2, "--random_seed=1", "too few different clips for 3 sets"),
        (5, "--dev_share=0.9", "nothing to train on"),
        (5, "--train_hours=1e-9", "less than one clip"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, manifest, capsys, count, flag, message):
    path, out = manifest([(number, None) for number in range(count)]), tmp_path / "out"
    assert COMMAND.run([f"--files={path}", f"--output_dir={out}", flag]) == 1
    assert message in capsys.readouterr().err and not out.exists()


def test_it_runs_without_tensorflow(tmp_path, manifest):
    flags = [f"--files={manifest([(0, None)] * 5)}", f"--output_dir={tmp_path / 'out'}"]
    command = [sys.executable, "-X", "importtime", "-m", "deepspeech_tf.cli.split", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "soundfile" in run.stderr and "tensorflow" not in run.stderr


def rewritten(path, extra):
    """The manifest, with the keys that `extra` gives for each row's number."""
    rows = map(json.loads, path.read_text().splitlines())
    return write_lines(path, [json.dumps(row | extra(n)) for n, row in enumerate(rows)])


def numbers(rows):
    return {int(row["text"].strip("Row !")) for row in rows}


def test_sets_are_replaced_only_beside_their_report(tmp_path, manifest, split, capsys):
    path = manifest([(number, None) for number in range(10)])
    theirs = write_lines(tmp_path / "out/test.jsonl", ["my own"])
    assert COMMAND.run([f"--files={path}", f"--output_dir={theirs.parent}"]) == 1
    assert "was not written by split" in capsys.readouterr().err
    assert [*theirs.parent.iterdir()] == [theirs] and theirs.read_text().strip() == "my own"
    theirs.unlink()
    assert split(path)[0] != split(path, "--random_seed=2")[0]


def test_the_sets_of_a_split_column_are_kept(manifest, split):
    names = ["train"] * 6 + ["validation", "Test", "test", "other"]
    path = rewritten(manifest([(n, n) for n in range(10)]), lambda n: {"split": names[n]})
    sets, report = split(path)
    found = {name: numbers(rows) for name, rows in sets.items()}
    assert found == {"train": {*range(6)}, "dev": {6}, "test": {7, 8}, "unused": {9}}
    assert report["kept_apart"] == ["speaker", "recording"]
    assert not any("split" in row for rows in sets.values() for row in rows)


def test_a_set_that_the_column_lacks_is_taken_from_the_training_rows(manifest, split):
    path = manifest([(n, n % 9) for n in range(10)])
    sets, report = split(rewritten(path, lambda n: {"split": "test" if n > 7 else "train"}))
    assert numbers(sets["test"]) == {8, 9} and len(sets["dev"]) == 1
    assert numbers(sets["train"] + sets["dev"]) == {*range(8)}
    assert report["kept_apart"] == ["recording"]


@pytest.mark.parametrize("seed", range(5))
def test_model_labelled_rows_and_placeholders_are_never_tested_on(manifest, split, seed):
    rng = random.Random(seed)
    path = manifest([(n // 2, rng.choice([None, 0, 1])) for n in range(60)])
    extra = [{}] * 10 + [{"text": "[Music]"}] * 2 + [{"labelled_by": "model"}] * 48
    sets, report = split(rewritten(path, extra.__getitem__), f"--random_seed={seed}")
    scored = numbers(sets["dev"] + sets["test"])
    assert sets["dev"] and sets["test"] and scored < {*range(10)} and len(scored) <= 4
    assert sum("labelled_by" in row for row in sets["train"]) == 48
    assert len(report["left_out"]) == 2
