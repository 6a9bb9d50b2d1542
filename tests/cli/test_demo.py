import json
import re
import shlex
import subprocess
import sys

import jiwer
import pytest

from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.cli import demo
from deepspeech_tf.cli.command import program_to_type
from deepspeech_tf.cli.main import load_command
from deepspeech_tf.demo.run import DemoResult, Example, Workspace, report


def printed_commands(output):
    lines = re.findall(r"^  \S*deepspeech-tf'? (.+)$", output, re.MULTILINE)
    return [shlex.split(line) for line in lines]


def test_the_printed_commands_parse_and_keep_odd_paths_whole(tmp_path):
    odd = tmp_path / "it's $(a) folder; really"
    audio = odd / "corpus/001.wav"
    workspace = Workspace(BuildFolder(odd), odd / "corpus", [(audio, "call")])
    result = DemoResult(0.25, 0.125, [Example(audio, "call", "cal")])
    output = report(result, workspace, "deepspeech-tf")
    assert "WER 25.0%, CER 12.5%" in output

    commands = printed_commands(output)
    parsed = [load_command(name).parse(arguments) for name, *arguments in commands]
    assert [name for name, *_ in commands] == ["transcribe", "build"]
    config, files = parsed[0]
    assert (config.export_dir, files) == (str(odd / "export"), [str(audio)])


def test_the_program_is_named_with_its_folder_only_inside_a_checkout(tmp_path, monkeypatch):
    scripts = tmp_path / "checkout/.venv/bin"
    scripts.mkdir(parents=True)
    (scripts / "deepspeech-tf").touch()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setattr(sys, "executable", str(scripts / "python"))
    monkeypatch.chdir(tmp_path / "checkout")
    assert program_to_type() == "./.venv/bin/deepspeech-tf"
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert program_to_type() == "deepspeech-tf"
    (tmp_path / "on-path").symlink_to(scripts / "deepspeech-tf")
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "on-path")])
    monkeypatch.chdir(tmp_path)
    assert program_to_type() == "deepspeech-tf"


def test_an_empty_output_dir_is_refused(capsys):
    assert demo.COMMAND.run(["--output_dir="]) == 1
    assert "--output_dir is empty" in capsys.readouterr().err


def test_one_epoch_of_the_demo_goes_through_every_stage(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("deepspeech_tf.demo.run.EPOCHS", 1)
    monkeypatch.chdir(tmp_path)
    assert demo.COMMAND.run([]) == 0
    assert len(re.findall("^  heard:", capsys.readouterr().out, re.MULTILINE)) == 5
    assert (tmp_path / "demo-run/export/1/model.onnx").is_file()


@pytest.mark.slow
def test_the_demo_learns_and_a_second_run_trains_no_more(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "deepspeech_tf.cli.main", *map(str, arguments)]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    output = run("demo")
    table = (tmp_path / "demo-run/synthetic-corpus/test.csv").read_text().splitlines()[1:]
    flags = "--export_dir=demo-run/export", "--output_format=jsonl"
    lines = run("transcribe", *flags, "demo-run/synthetic-corpus/test").splitlines()
    wer = jiwer.wer([row.split(",")[2] for row in table], [json.loads(x)["text"] for x in lines])
    assert wer <= 0.15
    assert f"Test WER {wer:.1%}," in output
    assert run(*printed_commands(output)[0]).strip() == re.search("heard: (.*)", output)[1]

    metrics = (tmp_path / "demo-run/run/metrics.jsonl").read_text()
    assert run("demo") == output
    assert (tmp_path / "demo-run/run/metrics.jsonl").read_text() == metrics
