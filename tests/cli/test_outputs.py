"""No command writes over a file of a corpus that it reads."""

import shutil

import pytest

from deepspeech_tf.cli.main import load_command
from tests.data import corpora
from tests.data.corpora import noise, write
from tests.support.shards import tar

ROWS = [(noise(0.1, seed), "ab") for seed in range(4)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, capsys, command, *flags):
    before = contents(folder)
    assert load_command(command).run(flags) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize("layout", corpora.LAYOUTS)
def test_no_file_of_any_layout_is_replaced(tmp_path, capsys, layout):
    path = layout(tmp_path, ROWS[:2])
    for file in contents(tmp_path):
        for named in (path, tmp_path):
            assert_refused(tmp_path, capsys, "check", f"--files={named}", f"--output_file={file}")


@pytest.mark.parametrize(
    "line",
    [
        "check --files={corpus} --report_file={file}",
        "build_lm --files={corpus} --lm_path={file}",
        "align --export_dir={export} --files={corpus} --output_file={file}",
        "evaluate --export_dir={export} --test_files={corpus} --report_file={file}",
        "evaluate --export_dir={export} --test_files={corpus} --test_output_file={file}",
        "evaluate --checkpoint_dir={run} --test_files={corpus} --html_file={file}",
    ],
)
def test_every_command_keeps_the_rule(tmp_path, capsys, tone_checkpoint, fake_export, line):
    corpora.audiofolder_jsonl(tmp_path / "corpus", ROWS)
    (tmp_path / "link").symlink_to(tmp_path / "corpus")
    for file in (tmp_path / "link/metadata.jsonl", next(tmp_path.rglob("*.wav"))):
        places = {"export": fake_export, "run": tone_checkpoint, "corpus": tmp_path / "corpus"}
        assert_refused(tmp_path, capsys, *line.format(file=file, **places).split())


def test_split_and_segment_guard_each_file_that_they_write(tmp_path, capsys):
    manifest = corpora.nemo(tmp_path, ROWS).rename(tmp_path / "train.jsonl")
    write(tmp_path / "split_report.json", "{}")
    assert_refused(tmp_path, capsys, "split", f"--files={tmp_path}", f"--output_dir={tmp_path}")
    manifest = manifest.rename(tmp_path / "rows.dropped.csv")
    flags = "--export_dir=none", f"--files={manifest}", f"--output_file={tmp_path}/rows.jsonl"
    assert_refused(tmp_path, capsys, "segment", *flags)


def test_a_shard_and_the_files_of_other_flags_are_kept(tmp_path, capsys):
    shard = write(tmp_path / "0.tar", tar({"a.wav": b"", "a.txt": "ab"}))
    manifest = write(tmp_path / "a.csv", "wav_filename,transcript\n0.tar#a.wav,ab\n")
    alphabet = write(tmp_path / "alphabet.txt", "a\nb\n")
    for file in (shard, alphabet):
        flags = f"--files={manifest}", f"--alphabet_config_path={alphabet}"
        assert_refused(tmp_path, capsys, "check", *flags, f"--output_file={file}")


def test_a_report_beside_the_corpus_can_be_written_again(tmp_path):
    corpora.plain_folder(tmp_path, ROWS)
    flags = [f"--files={tmp_path}", f"--report_file={tmp_path}/report.json"]
    assert [load_command("check").run(flags) for _ in range(2)] == [0, 0]


def test_no_file_of_the_model_is_replaced(tmp_path, capsys, tone_checkpoint, tone_export):
    corpus = corpora.nemo(tmp_path, ROWS)
    for flag, model in (("checkpoint_dir", tone_checkpoint), ("export_dir", tone_export)):
        folder = shutil.copytree(model, tmp_path / flag)
        flags = f"--{flag}={folder}", f"--test_files={corpus}"
        files = contents(folder) if flag == "export_dir" else folder.glob("*.npz")
        for file in files:
            assert_refused(tmp_path, capsys, "evaluate", *flags, f"--report_file={file}")


def test_build_lm_replaces_only_a_language_model(tmp_path, capsys):
    text, other = (write(tmp_path / name, "a bad cab\n") for name in ("a.txt", "b.txt"))
    assert_refused(tmp_path, capsys, "build_lm", f"--files={text}", f"--lm_path={other}")
    flags = [f"--files={text}", f"--lm_path={tmp_path}/lm.arpa"]
    assert [load_command("build_lm").run(flags) for _ in range(2)] == [0, 0]
