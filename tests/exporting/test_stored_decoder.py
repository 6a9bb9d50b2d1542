"""An export carries its decoder flags and its language model."""

import shutil

import pytest
import soundfile

from deepspeech_tf import DecoderConfig, Recognizer, UserError, export
from deepspeech_tf.artifacts.export_folder import (
    Description,
    read_description,
    read_spec,
    write_description,
)
from deepspeech_tf.cli.main import load_command
from tests.support import tones

FLAGS = {"lm_alpha": 10.0, "lm_beta": 0.5, "beam_width": 40, "hot_words": ("dab:1",)}


@pytest.fixture(scope="module")
def shipped(tone_checkpoint, tmp_path_factory):
    """Its language model knows no "bad". It has moved, and the original model is gone."""
    folder = tmp_path_factory.mktemp("shipped")
    (folder / "text.txt").write_text("bed cab\nbed dec\ncab bed\n" * 9)
    flags = [f"--files={folder}/text.txt", f"--lm_path={folder}/lm.arpa"]
    assert load_command("build_lm").run(flags) == 0
    decoder = DecoderConfig(lm_path=folder / "lm.arpa", **FLAGS)
    export(tone_checkpoint, folder / "before", decoder=decoder)
    (folder / "lm.arpa").rename(folder / "other.arpa")
    soundfile.write(folder / "clip.wav", tones.synthesize("bad cab"), tones.RATE)
    return (folder / "before").rename(folder / "after")


def parsed(command, export_dir, *flags):
    needed = {"evaluate": ["--test_files=a"], "segment": ["--files=a", "--output_file=b"]}
    argv = [f"--export_dir={export_dir}", *needed.get(command, []), *flags]
    config, _ = load_command(command).parse(argv)
    return {name: getattr(config, name) for name in vars(DecoderConfig())}


def test_the_stored_language_model_decodes_unless_told_otherwise(shipped):
    clip = shipped.parent / "clip.wav"
    assert Recognizer(shipped).transcribe(clip).text == "bed cab"
    assert Recognizer(shipped, DecoderConfig(lm_path=None)).transcribe(clip).text == "bad cab"


@pytest.mark.parametrize("command", ["transcribe", "serve", "segment", "evaluate"])
def test_each_flag_overrides_its_stored_value(shipped, tone_export, command):
    stored = FLAGS | {"lm_path": f"{shipped}/1/assets.extra/language_model"}
    assert parsed(command, shipped) == stored
    assert parsed(command, shipped, "--lm_alpha=0.75") == stored | {"lm_alpha": 0.75}
    assert parsed(command, shipped, "--lm_path=", "--hot_words=") == vars(DecoderConfig())
    other = DecoderConfig(lm_path="other.arpa", hot_words=FLAGS["hot_words"])
    assert parsed(command, shipped, "--lm_path=other.arpa") == vars(other)
    with pytest.raises(UserError, match="--lm_alpha has no effect without --lm_path"):
        parsed(command, tone_export, "--lm_alpha=2")


def test_an_unknown_stored_flag_is_refused(shipped, tmp_path):
    path = shutil.copytree(shipped, tmp_path / "copy") / "1/assets.extra/deepspeech_tf.json"
    path.write_text(path.read_text().replace("lm_beta", "lm_gamma"))
    with pytest.raises(UserError, match="lacks the stored setting 'lm_gamma'"):
        Recognizer(tmp_path / "copy")


def test_a_bad_language_model_stops_the_export(tone_checkpoint, tmp_path):
    (tmp_path / "lm.arpa").write_text("bed cab\n")
    with pytest.raises(UserError, match="neither an ARPA file"):
        export(
            tone_checkpoint, tmp_path / "out", decoder=DecoderConfig(lm_path=tmp_path / "lm.arpa")
        )
    assert not (tmp_path / "out").exists()


def test_a_half_copied_export_is_blamed_and_not_the_flags(shipped, tmp_path):
    copy = shutil.copytree(shipped, tmp_path / "copy")
    (copy / "1/assets.extra/language_model").unlink()
    with pytest.raises(UserError, match="language_model is missing: copy the whole export folder"):
        Recognizer(copy)
    assert parsed("transcribe", copy, "--lm_path=")["lm_path"] is None
    shutil.rmtree(copy / "1/assets.extra")
    with pytest.raises(UserError, match="missing or damaged"):
        parsed("transcribe", copy, "--lm_alpha=1")
    with pytest.raises(UserError, match="one file of an export: give its folder"):
        Recognizer(copy / "1/saved_model.pb")


def test_weights_are_not_stored_without_their_language_model(shipped, tmp_path):
    write_description(tmp_path, Description(read_spec(shipped / "1"), 0, DecoderConfig(**FLAGS)))
    assert read_description(tmp_path).decoder == DecoderConfig(beam_width=40, hot_words="dab:1")


def test_a_checkpoint_that_replaces_the_export_gets_none_of_its_flags(shipped, monkeypatch):
    monkeypatch.chdir(shipped)
    (flagfile := shipped.parent / "export.flags").write_text(f"--export_dir={shipped}\n")
    argv = [f"--flagfile={flagfile}", "--checkpoint_dir=run", "--test_files=a"]
    assert not load_command("evaluate").parse(argv)[0].searches
