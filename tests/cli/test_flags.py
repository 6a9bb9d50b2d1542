import os
import subprocess
import sys

import pytest

from deepspeech_tf import TrainConfig, UserError
from deepspeech_tf.cli.main import COMMAND_NAMES, load_command
from deepspeech_tf.flag_parsing import bundled_flagfiles
from deepspeech_tf.model.settings import ConvShape

TRAIN = load_command("train")
REQUIRED = ["--train_files=a.csv", "--checkpoint_dir=run"]


def parse(*flags):
    return TRAIN.parse([*REQUIRED, *flags])[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bach_size=2", "--bach_size is not a flag of this command: did you mean --batch_size?"),
        ("--batch_size=0", "--batch_size=0 is out of range: it must be at least 1"),
        ("--batch_size=1.5", "--batch_size=1.5 is not a whole number"),
        ("--learning_rate=nan", "--learning_rate=nan is out of range"),
        ("--batch_size", "--batch_size needs a value"),
        ("--nobidirectional=true", "does not take an argument"),
        ("--rnn_type=lsmt", "choose one of lstm, gru"),
        ("--epochs=1 --max_steps=9", "--epochs and --max_steps set the same thing"),
        ("--num_gpus=1 --gpu_ids=0", "--gpu_ids and --num_gpus set the same thing"),
        ("--num_gpus=1 --cpu_replicas=2", "--cpu_replicas uses no GPU"),
        ("--larc_mode=scale", "--larc_mode has no effect without --larc_eta"),
        ("--lookahead_frames=3", "add --nobidirectional"),
        ("--conv_kernels=3x3,5 --conv_strides=1x1,1", "mixes TIME and FREQUENCYxTIME"),
        ("--extra_heads=phonemes@9", "depth from 1 to"),
        ("--tune_encoder", "--tune_encoder has no effect without --pretrained"),
        ("--pretrained=a/b --mel_bins=80", "--mel_bins has no effect"),
        ("--pretrained=a/b --gain_db=6", "--gain_db has no effect without --tune_encoder"),
        ("--pretrained=a/b --pretrained_head=linear --n_hidden=8", "--n_hidden has no effect"),
        ("--train_files=", "--train_files is required"),
        ("--checkpoint_dir=gs://bucket/run", "mount the bucket"),
        ("--dev_files=a.csv,s3://bucket/dev.csv", "mount the bucket"),
        ("--flagfile=an5", "one of an4, "),
        ("stray.csv", "takes only flags"),
    ],
)
def test_a_bad_flag_gets_one_line_and_no_work(flags, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert TRAIN.run([*REQUIRED, *flags.split()]) == 1
    out, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1 and not out
    assert not list(tmp_path.iterdir())


def test_gpus_are_chosen_by_count_or_by_id(tmp_path):
    (tmp_path / "ids").write_text("--gpu_ids=0,2")
    by_id = f"--flagfile={tmp_path / 'ids'}"
    by_count = parse(by_id, "--num_gpus=1")
    assert (parse(by_id).gpu_ids, by_count.gpu_ids, by_count.num_gpus) == ((0, 2), (), 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_a_flagfile_may_be_a_pipe_in_any_unicode_encoding(encoding):
    reading, writing = os.pipe()
    with open(reading), open(writing, "wb") as pipe:
        pipe.write("--dev_files=é.csv\r\n".encode(encoding))
        pipe.close()
        assert parse(f"--flagfile=/dev/fd/{reading}").dev_files == ("é.csv",)


@pytest.mark.parametrize(
    ("typed", "in_file"),
    [
        ("--max_steps=12", "--epochs=16"),
        ("--epochs=2", "--max_steps=9"),
        ("--batch_size=16", "--batch_seconds=50"),
        ("--batch_seconds=9", "--batch_size=4"),
        ("--num_gpus=0", "--gpu_ids=0,2"),
        ("--gpu_ids=1", "--num_gpus=2"),
        ("--learning_rate=0.003", "--learning_rate=0.5"),
        ("--bidirectional", "--nobidirectional"),
    ],
)
def test_a_typed_flag_wins_over_a_flagfile_in_either_order(tmp_path, typed, in_file):
    (tmp_path / "flags").write_text(in_file)
    flagfile = f"--flagfile={tmp_path / 'flags'}"
    assert parse(typed, flagfile) == parse(flagfile, typed) == parse(typed) != parse(flagfile)


def test_later_values_win_across_flagfiles(tmp_path):
    (tmp_path / "base").write_text("--epochs=3\n--batch_size=5\n--nobidirectional\n")
    (tmp_path / "top").write_bytes(
        b"\xef\xbb\xbf# note\r\n--flagfile=base\r\n\r\n--batch_size 7\r\n"
    )
    top = f"--flagfile={tmp_path / 'top'}"
    config = parse(top, "--max_steps", "9", "--dev_files=a, b")
    assert (config.batch_size, config.epochs, config.max_steps) == (7, None, 9)
    assert config.dev_files == ("a", "b") and not config.bidirectional
    assert parse(top, f"--flagfile={tmp_path / 'base'}").batch_size == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n--epoch=3", r"flags:2: --epoch .*--epochs"),
        ("epochs=3", "flags:1"),
        ("--flagfile=flags", "itself"),
    ],
)
def test_a_bad_flagfile_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "flags").write_text(content)
    with pytest.raises(UserError, match=message):
        parse(f"--flagfile={tmp_path / 'flags'}")


@pytest.mark.parametrize("name", bundled_flagfiles())
def test_every_bundled_flagfile_serves_the_commands_of_a_run(name):
    assert parse(f"--flagfile={name}") != parse()
    others = {"check": "--files=a", "export": "--checkpoint_dir=a --export_dir=b"}
    for command, flags in (others | {"evaluate": "--checkpoint_dir=a --test_files=b"}).items():
        assert load_command(command).parse([f"--flagfile={name}", *flags.split()])[1] == []


def test_training_asks_for_onednn_only_where_it_gains():
    names = "an4", "ds2_small", "conformer_small", "pretrained_cpu"
    assert [name for name in names if not parse(f"--flagfile={name}").wants_onednn] == ["an4"]


def test_the_deep_speech_2_flagfiles_have_the_published_shapes():
    front = (ConvShape(11, 2, 41, 2), ConvShape(11, 1, 21, 2))
    for name, stack in (("ds2_small", ("gru", 2, 512)), ("ds2_large", ("lstm", 5, 1024))):
        config = parse(f"--flagfile={name}")
        assert (config.feature_size, config.conv_channels, config.convolutions) == (161, 32, front)
        assert (
            config.rnn_type,
            config.rnn_layers,
            config.n_hidden,
        ) == stack and config.bidirectional


@pytest.mark.parametrize("settings", [{"batch_size": "8"}, {"epochs": True}, {"dropout_rate": 1}])
def test_the_python_api_is_checked_like_the_flags(settings):
    with pytest.raises(UserError, match=f"--{next(iter(settings))}="):
        TrainConfig(train_files="a.csv", checkpoint_dir="run", **settings)


def test_help_shows_a_commands_own_flags_without_importing_tensorflow():
    script = f"""
import runpy, sys
sys.modules["tensorflow"] = None
for name in {COMMAND_NAMES}:
    sys.argv = [name, "--help"]
    try:
        runpy.run_module("deepspeech_tf.cli." + name, run_name="__main__")
    except SystemExit as exit:
        assert not exit.code
"""
    shown = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    pages = dict(zip(COMMAND_NAMES, shown.stdout.split("usage: ")[1:], strict=True))
    assert "\nOptimisation:\n" in pages["train"] and "--learning_rate=" in pages["train"]
    assert "--learning_rate" not in pages["export"] and "--verbosity" not in shown.stdout


@pytest.mark.parametrize("arguments", [["train", "--help"], ["export", "--help"], ["--help"]])
def test_help_ends_quietly_when_its_reader_has_left(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "deepspeech_tf.cli.main", *arguments]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, "")
