import csv
import json
import random
import shutil

import pytest
import soundfile

from deepspeech_tf import BuildConfig, UserError
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.sets import make_sets
from tests.support import tones

NAMES = ("train", "dev", "test")


def divide(tmp_path, files, **settings):
    config = BuildConfig(files=files, output_dir=tmp_path / "model", **settings)
    return make_sets(config, BuildFolder(tmp_path / "model"))


def places(sets):
    return {row.audio_hashes[:8]: name for name in NAMES for row in sets[name]}


def write_table(folder, speakers, name="all.csv"):
    """Clip n is always the same, and is said by `speakers[n]`."""
    folder.mkdir(exist_ok=True)
    with open(folder / name, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["wav_filename", "transcript", "speaker"])
        for number, speaker in speakers.items():
            if not (clip := folder / f"{number}.wav").exists():
                soundfile.write(clip, tones.synthesize("cab", number), tones.RATE)
            writer.writerow([clip.name, random.choice(["ab", "cab"]), speaker])
    return folder / name


@pytest.mark.parametrize("seed", range(6))
def test_a_row_never_changes_its_set_as_the_corpus_grows_shrinks_and_moves(tmp_path, seed):
    rng, known = random.Random(seed), {}
    voices = [f"voice {n}" for n in range(rng.choice([1, 4, 12]))]
    everyone = {number: rng.choice(voices) for number in range(80)}
    for turn in range(4):
        present = dict(rng.sample([*everyone.items()][: 35 + 15 * turn], 30 + 12 * turn))
        sets = divide(tmp_path, write_table(tmp_path / f"at-{turn}", present), random_seed=turn)
        now = places(sets)
        assert len(now) == len(present) and all(sets[name] for name in NAMES)
        assert all(known.setdefault(clip, name) == name for clip, name in now.items())


def test_new_rows_follow_their_speaker_unless_that_would_waste_them(tmp_path):
    speakers = {number: f"voice {number % 10}" for number in range(50)}
    tested = divide(tmp_path, write_table(tmp_path, speakers))["test"][0].speaker
    sets = divide(tmp_path, write_table(tmp_path, speakers | {50: tested}))
    assert len(sets["test"]) == 6 and "speaker" in sets.split.apart
    sets = divide(tmp_path, write_table(tmp_path, speakers | dict.fromkeys(range(50, 100), tested)))
    assert len(sets["train"]) >= 78 and "speaker" not in sets.split.apart


def test_a_recording_that_was_edited_keeps_its_set(tmp_path):
    table = write_table(tmp_path, dict.fromkeys(range(20), ""))
    before = {name: [row.audio for row in divide(tmp_path, table)[name]] for name in NAMES}
    for clip in tmp_path.glob("*.wav"):
        soundfile.write(clip, soundfile.read(clip)[0] / 2, tones.RATE)
    sets = divide(tmp_path, table, random_seed=5)
    assert {name: [row.audio for row in sets[name]] for name in NAMES} == before


def test_a_corpus_that_has_its_sets_keeps_them_however_it_is_named(tmp_path):
    parts = zip(NAMES, (range(8), range(8, 11), range(11, 13)), strict=True)
    tables = [write_table(tmp_path / "c", dict.fromkeys(n, ""), f"{name}.csv") for name, n in parts]
    write_table(tmp_path / "c", dict.fromkeys(range(13), ""), "validated.csv")
    flags = {"dev_files": tables[1], "test_files": tables[2]}
    for files, given in ((tmp_path / "c", {}), (tables, {}), (tables[0], flags)):
        sets = divide(tmp_path, files, **given)
        assert [len(sets[name]) for name in NAMES] == [8, 3, 2]
        shutil.rmtree(tmp_path / "model")


def test_corpora_that_name_no_sets_are_not_merged_unasked(tmp_path):
    for name in ("north.csv", "south.csv"):
        write_table(tmp_path / "c", dict.fromkeys(range(5), ""), name)
    with pytest.raises(UserError, match="several splits or corpora"):
        divide(tmp_path, tmp_path / "c")


def test_audio_of_a_given_set_is_in_no_other_and_a_long_row_is_still_scored(tmp_path):
    whole = write_table(tmp_path / "c", dict.fromkeys(range(20), ""))
    test = write_table(tmp_path / "copy", dict.fromkeys([0, 1, 99], ""))
    soundfile.write(tmp_path / "copy/99.wav", tones.synthesize("cab", seconds=2), tones.RATE)
    sets = divide(tmp_path, whole, test_files=test, dev_files=test, max_duration=1)
    assert len(sets["test"]) == 3 and sets["dev"]
    assert sum(len(sets[name]) for name in NAMES) == len(places(sets)) == 21


def test_train_files_give_no_dev_or_test_rows(tmp_path):
    pool = write_table(tmp_path / "a", dict.fromkeys(range(10), ""))
    more = write_table(tmp_path / "b", dict.fromkeys(range(10, 40), ""))
    sets = divide(tmp_path, pool, train_files=more)
    assert {row.file for name in ("dev", "test") for row in sets[name]} == {str(pool)}


def test_recordings_that_await_a_transcript_do_not_stop_a_build_but_broken_ones_do(tmp_path):
    corpus = write_table(tmp_path / "c", dict.fromkeys(range(20), ""))
    corpus.unlink()
    for number in range(8):
        (corpus.parent / f"{number}.txt").write_text("cab")
    assert len(divide(tmp_path, corpus.parent).split.corpus.left_out) == 12
    (corpus.parent / "0.wav").write_bytes(b"RIFF")
    with pytest.raises(UserError, match=r"1 of 8 rows.*--max_rejected_share"):
        divide(tmp_path, corpus.parent)


@pytest.mark.parametrize("flag", ["train_files", "test_files"])
def test_audio_that_was_held_out_is_never_trained_on(tmp_path, flag):
    table = write_table(tmp_path / "c", dict.fromkeys(range(30), ""))
    before = places(divide(tmp_path, table))
    copies = write_table(tmp_path / "d", dict.fromkeys(range(30), ""))
    other = write_table(tmp_path / "e", dict.fromkeys([40, 41], ""))
    for _ in range(2):
        now = places(divide(tmp_path, table, **{flag: copies if flag == "train_files" else other}))
        assert all(before[clip] == "train" for clip, name in now.items() if name == "train")
    assert places(divide(tmp_path, table)) == before


def test_a_held_out_voice_gives_no_model_labelled_rows_to_train_on(tmp_path):
    table = write_table(tmp_path, {number: f"voice {number % 10}" for number in range(50)})
    voice = divide(tmp_path, table)["test"][0].speaker
    write_table(tmp_path, {50: voice}, "more.csv")
    row = {"audio_filepath": "50.wav", "text": "cab", "speaker": voice, "labelled_by": "model"}
    (tmp_path / "more.jsonl").write_text(json.dumps(row))
    sets = divide(tmp_path, [table, tmp_path / "more.jsonl"])
    assert voice not in {row.speaker for row in sets["train"]} and len(sets["unused"]) == 1


def test_a_subset_is_the_same_at_every_start(tmp_path):
    table = write_table(tmp_path, dict.fromkeys(range(40), ""))
    first, *later = (places(divide(tmp_path, table, train_hours=0.002)) for _ in range(3))
    assert len(first) < 40 and later == [first, first]


def test_an_empty_transcript_awaits_its_words_too(tmp_path):
    table = write_table(tmp_path, dict(enumerate("abcdef" * 3)))
    table.write_text(table.read_text().replace(",ab,", ",,", 3).replace(",cab,", ", ,", 3))
    corpus = divide(tmp_path, table).split.corpus
    assert not corpus.rejected and len(corpus.left_out) == 18 - len(corpus.utterances) >= 3
