import json
import os
import subprocess
import sys

import numpy as np
import pytest

from deepspeech_tf.cli.check import COMMAND
from tests.data import corpora
from tests.data.corpora import RATE, mozilla, noise, write, write_clip

WORDS = "ab ba " * 5


@pytest.fixture
def check(tmp_path):
    """Runs the command, and gives its status, the kept rows and the report."""

    def run(*corpus_paths, flags=()):
        kept, report = tmp_path / "out/kept.jsonl", tmp_path / "out/report.json"
        files = ",".join(map(str, corpus_paths))
        outputs = [f"--output_file={kept}", f"--report_file={report}"]
        status = COMMAND.run([f"--files={files}", *outputs, *flags])
        rows = [json.loads(line) for line in kept.read_text().splitlines()]
        return status, rows, json.loads(report.read_text())

    return run


def warned_lines(report):
    return {found["kind"]: [row["line"] for row in found["rows"]] for found in report["warnings"]}


def test_the_report_accounts_for_every_row(tmp_path, check, capsys):
    path = corpora.common_voice(tmp_path, [(noise(0.5), "Aa!"), (noise(), "b"), (noise(), "c")])
    write_clip(tmp_path / "clips/u001.mp3", np.zeros((20000, 2)), 8000, format="WAV")
    empty = write(tmp_path / "clips/u002.mp3", b"")
    status, rows, report = check(path)
    assert status == 1
    assert rows[0] == {
        "audio_filepath": f"{tmp_path}/clips/u000.mp3",
        "duration": 0.5,
        "text": "aa",
        "speaker": "someone",
    }
    assert (report["read"], report["kept"], report["can_train"]) == (3, 2, False)
    [rejected] = report["rejected"]
    assert (rejected["file"], rejected["line"], rejected["audio"]) == (str(path), 4, str(empty))
    assert (report["hours"], report["speakers"]) == (3 / 3600, 1)
    assert report["sample_rates"] == {"8000": 1, "16000": 1}
    assert report["alphabet"] == {"a": 2, "b": 1}
    assert [bucket["clips"] for bucket in report["durations"]] == [1, 0, 1]
    printed = capsys.readouterr().out
    assert f"{path}:4: {empty}: the audio is an empty file; copy or record it again" in printed
    assert "3 read = 2 kept + 1 rejected" in printed
    assert check(path, flags=["--max_rejected_share=0.5"])[2]["can_train"]


@pytest.mark.parametrize("layout", [corpora.kaldi_segments, corpora.librispeech])
def test_the_output_is_a_manifest_that_reads_back_the_same(tmp_path, check, layout):
    path = layout(tmp_path / "corpus", [(noise(1.2345, seed), WORDS) for seed in range(3)])
    status, rows, report = check(path)
    assert (status, len(rows), report["warnings"]) == (0, 3, [])
    assert ("offset" in rows[1]) == (layout is corpora.kaldi_segments)
    assert check((tmp_path / "out/kept.jsonl").rename(tmp_path / "again"))[:2] == (0, rows)


def test_each_suspicion_points_at_its_row_and_rejects_none(tmp_path, check):
    rows = [
        (noise(2), WORDS),
        (np.zeros(2 * RATE), WORDS),
        (np.clip(8 * noise(2), -1, 1), WORDS),
        (noise(0.7), WORDS),
        (noise(6), "ab"),
        (noise(2), WORDS),
        (noise(2, 1), "7" * 10),
        (noise(2, 2), "abé"),
        (noise(4, 3), WORDS),
    ]
    path = mozilla(tmp_path, rows)
    os.truncate(tmp_path / "audio/u008.wav", 4 * RATE)
    status, _, report = check(path)
    assert status == 0
    assert warned_lines(report) == {
        "silence": [3],
        "clipping": [4],
        "speaking_rate": [5, 6],
        "duplicates": [7],
        "digits": [8],
        "rare_symbols": [9],
        "cut_short": [10],
    }


def test_audio_and_speakers_in_two_corpora_are_found_under_other_names(tmp_path, check):
    train = corpora.sphinx(tmp_path / "a", [(noise(2, seed), WORDS) for seed in (0, 1)])
    test = corpora.common_voice(tmp_path / "b", [(noise(2, seed), WORDS) for seed in (2, 1)])
    assert warned_lines(check(train, test)[2]) == {"shared_audio": [3], "shared_speakers": [2]}


def corpus_of(folder, *texts):
    return mozilla(folder, [(noise(2, seed), text) for seed, text in enumerate(texts)])


def test_what_the_normaliser_removed_is_counted_with_the_flag_that_keeps_it(
    tmp_path, check, capsys
):
    path = corpus_of(tmp_path, "[noise] Col-legi!", "cel-la <unk> [NOISE]")
    _, rows, report = check(path)
    assert [row["text"] for row in rows] == ["col legi", "cel la"]
    assert report["removed"] == {
        "tags": {"[noise]": 2, "<unk>": 1},
        "punctuation": {"-": 2, "!": 1},
    }
    assert "--kept_punctuation.\n  '-' 2" in capsys.readouterr().out
    report = check(path, flags=["--kept_punctuation=-", "--transcript_tags=read"])[2]
    assert report["removed"] == {"tags": {}, "punctuation": {"[": 2, "]": 2, "!": 1}}


def test_labels_of_several_characters_are_counted_whole(tmp_path, check):
    alphabet = write(tmp_path / "alphabet.txt", "a\nn\nng\n")
    report = check(corpus_of(tmp_path, "nangang"), flags=[f"--alphabet_config_path={alphabet}"])[2]
    assert report["alphabet"] == {"a": 2, "n": 1, "ng": 2}


def test_turkish_capitals_foreign_digits_and_unseen_symbols_are_pointed_out(tmp_path, check):
    train, test = (
        corpus_of(tmp_path / "a", "ışık ፲፱", "IŞIK"),
        corpus_of(tmp_path / "b", "kış", "kız"),
    )
    found = warned_lines(check(train, test, flags=["--text_casing=lower"])[2])
    assert (found["turkish_casing"], found["digits"], found["unseen_symbols"]) == ([3], [2], [3])
    assert "turkish_casing" not in warned_lines(check(train)[2])
    english = corpus_of(tmp_path / "c", "I think it is in Diyarbakır", "it is " * 9)
    assert "turkish_casing" not in warned_lines(check(english)[2])


@pytest.mark.parametrize(("speakers", "is_suspect"), [("abc", True), ("abb", False)])
def test_a_speaker_for_each_clip_is_suspect(tmp_path, check, speakers, is_suspect):
    write_clip(tmp_path / "a.wav")
    path = write(
        tmp_path / "m.csv", "file,text,speaker" + "".join(f"\na.wav,a,{s}" for s in speakers)
    )
    assert ("speaker_per_clip" in warned_lines(check(path)[2])) == is_suspect


def test_many_rejections_are_counted_by_kind_and_all_reported(tmp_path, check, capsys):
    write_clip(tmp_path / "a.wav")
    path = write(tmp_path / "m.csv", "file,text\na.wav,?\n" + "gone.wav,a\n" * 500)
    assert len(check(path)[2]["rejected"]) == 501
    printed = capsys.readouterr().out.splitlines()
    headings = [line for line in printed if line.startswith("Rejected")]
    assert headings == ["Rejected (500): missing_audio", "Rejected (1): empty_text"]
    assert len(printed) < 20


def test_a_training_flagfile_decides_what_is_rejected(tmp_path, check):
    path = mozilla(tmp_path, [(noise(0.7), WORDS)])
    flagfile = write(tmp_path / "flags", "--conv_strides=2,2\n--learning_rate=0.01\n")
    assert check(path)[0] == 0
    status, rows, report = check(path, flags=[f"--flagfile={flagfile}"])
    assert (status, rows, report["rejected"][0]["kind"]) == (1, [], "unalignable")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--output_file={}", "would overwrite --files"),
        ("--report_file={}/report.json", "cannot be made"),
        ("--text_encoding=hex", "not an encoding"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(tmp_path, capsys, flag, message):
    path = mozilla(tmp_path, [(noise(), "yes")])
    content = path.read_bytes()
    assert COMMAND.run([f"--files={path}", flag.format(path)]) == 1
    assert message in capsys.readouterr().err
    assert path.read_bytes() == content


def test_it_runs_without_tensorflow_and_on_an_ascii_terminal(tmp_path):
    path = mozilla(tmp_path, [(noise(), "你好")])
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "deepspeech_tf.cli.check",
        f"--files={path}",
    ]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "\\u4f60" in run.stdout
    assert "soundfile" in run.stderr and "tensorflow" not in run.stderr


def test_it_says_what_spelling_the_text_implies(tmp_path, check, capsys):
    _, rows, report = check(corpus_of(tmp_path, "IŞIK ılık", "Col·legi"))
    assert [row["text"] for row in rows] == ["ışık ılık", "col·legi"]
    assert (report["text_casing"], report["kept_punctuation"]) == ("turkish", "·")
    said = capsys.readouterr().out
    assert "as in Turkish" in said and "kept as letters: ·" in said


def test_placeholders_are_left_out_and_are_no_fault(tmp_path, check, capsys):
    path = corpus_of(tmp_path, "ab", "[Spanish]", "xxx", "((speaks Spanish))", "ab xxx ba")
    status, rows, report = check(path)
    assert (status, [row["text"] for row in rows]) == (0, ["ab"])
    assert (report["read"], report["rejected"], report["can_train"]) == (5, [], True)
    assert [(row["line"], row["kind"]) for row in report["left_out"]] == [
        (line, "placeholder") for line in (3, 4, 5, 6)
    ]
    assert [*report["left_out"][0]] == ["file", "line", "audio", "kind", "reason", "cure"]
    assert "5 read = 1 kept + 0 rejected + 4 left out" in capsys.readouterr().out
    rows = check(path, flags=["--placeholders=ab"])[1]
    assert [row["text"] for row in rows] == ["xxx", "speaks spanish"]
