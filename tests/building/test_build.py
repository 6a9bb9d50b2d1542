import dataclasses
import json
import logging
import shlex
import shutil

import jiwer
import pytest
import yaml

from deepspeech_tf import BuildConfig, EvaluateConfig, Recognizer, UserError, build, evaluate
from deepspeech_tf.acoustic import Export
from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.building import build as stages
from deepspeech_tf.building import decoder
from deepspeech_tf.cli.build import COMMAND
from deepspeech_tf.cli.main import load_command
from deepspeech_tf.data import measuring
from deepspeech_tf.decoding.lm.sentences import built_from
from deepspeech_tf.evaluation.tune_lm import Rates
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.text.error_rates import ErrorCounts
from deepspeech_tf.training import loop
from tests.support import tones
from tests.support.pretrained import tiny_model


class Killed(BaseException):
    pass


def rows_of(folder, name):
    return [*map(json.loads, (folder / f"sets/{name}.jsonl").read_text().splitlines())]


def texts_of(folder, *names):
    return [row["text"] for name in names for row in rows_of(folder, name)]


def test_it_says_its_plan_first_and_leaves_the_fixed_names(rig, caplog):
    caplog.set_level(logging.INFO)
    result = rig.build()
    order = ["Recipe ", "Download ", "Disk ", "Time ", "Training on", "Wrote ", "5/6 Scoring"]
    places = [caplog.text.index(words) for words in order]
    assert places == sorted(places)
    assert result.export == rig.output / "export/1" and checkpoints.read_latest(rig.output / "run")

    flags = {"export_dir": rig.output / "export", "test_files": rig.output / "sets/test.jsonl"}
    evaluate(EvaluateConfig(**flags, report_file=rig.output / "own.json"))
    greedy = evaluate(EvaluateConfig(**flags, lm_path=None))
    theirs = json.loads((rig.output / "own.json").read_text())
    ours = json.loads((rig.output / "report.json").read_text())
    assert ours == theirs | {"greedy_wer": greedy.wer, "greedy_cer": greedy.cer}
    assert ours["decoder"]["lm_path"] and ours["trained_on"] == ours["in_language_model"] == 0


def test_it_ends_with_plain_words_a_command_a_page_and_a_card(rig):
    rig.output = rig.output.with_name("it's $(a) model")
    rig.build()
    wrong = next(row for row in rows_of(rig.output, "train"))["audio_filepath"][:-4] + ".txt"
    with open(wrong, "w") as file:
        file.write("dec <script>cab</script> dab")
    lines = [*rig.build().lines()]
    assert "errors in every 100 characters" in lines[0] and "rough guide" in "".join(lines)
    _, name, *flags = shlex.split(next(line for line in lines if "-tf transcribe" in line))
    assert load_command(name).parse(flags)[0].export_dir == str(rig.output / "export")

    page = (rig.output / "report.html").read_text()
    assert "<polyline" in page and "Transcribe more" in page and "<script" not in page
    assert f"{wrong}:1" in page.partition("fits their audio worst")[2].split("<audio")[0]
    _, header, card = (rig.output / "export/README.md").read_text().split("---\n")
    [metric, _] = yaml.safe_load(header)["model-index"][0]["results"][0]["metrics"]
    report = json.loads((rig.output / "report.json").read_text())
    assert metric == {"type": "wer", "value": round(100 * report["wer"], 2)}
    assert "holds phrases" in card and "hours" in card and str(rig.output.parent) not in card


def test_the_corpus_is_decoded_once_to_check_it(rig, monkeypatch):
    measured, real = [], measuring.measure
    monkeypatch.setattr(measuring, "measure", lambda row: measured.append(row.audio) or real(row))
    rig.build()
    rig.record(2)
    rig.build()
    assert sorted(measured) == sorted(map(str, rig.corpus.glob("*.wav")))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (stages, "plan_stages"),
        (loop.Loop, "_run_steps"),
        (decoder, "tune_weights"),
        (stages, "write_text"),
        (stages, "publish_as_next_version"),
        (stages, "write_reports"),
    ],
)
def test_it_resumes_after_a_kill_at_any_stage(rig, monkeypatch, owner, name):
    def kill(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, kill)
        rig.build()
    result = rig.build()
    assert sorted(path.name for path in result.export.parent.iterdir()) == ["1", "README.md"]
    assert rig.exports == 1 + (name == "write_text") and not (rig.output / "earlier").exists()
    assert result.test.utterances == len(rows_of(rig.output, "test")) and result.report.is_file()


def test_a_finished_build_repeats_no_work(rig, monkeypatch):
    lines, page = [*rig.build().lines()], (rig.output / "report.html").read_text()
    for owner, name in [(loop.Loop, "run"), (decoder, "build_lm"), (decoder, "tune_weights")]:
        monkeypatch.setattr(owner, name, None)
    monkeypatch.setattr(Export, "over_rows", None)
    assert [*rig.build(log_steps=5).lines()] == lines and rig.exports == 1
    assert (rig.output / "report.html").read_text() == page


def test_more_files_give_a_new_model_that_is_compared_and_the_old_one_is_kept(rig):
    rig.record(80)
    rig.is_deaf = True
    first = rig.build()
    rig.record(10)
    rig.is_deaf = False
    second = rig.build()
    assert (second.export.name, second.other_export) == ("2", first.export)
    assert "the new model beats the old" in " ".join(second.lines())
    assert second.test.comparison.cer.other == 1 and checkpoints.read_best(
        rig.output / "earlier/run-1"
    )

    rig.record(10)
    rig.is_deaf = True
    for _ in range(2):
        third = rig.build()
        assert (
            third.keeps_old
            and Export(rig.output / "export").folder == third.export == second.export
        )
        assert "does worse than the old" in " ".join(third.lines()) and rig.exports == 3
    assert json.loads((rig.output / "report.json").read_text())["cer"] == third.test.cer < 0.5

    rig.record(10)
    rig.is_deaf = False
    fourth = rig.build()
    assert fourth.export.name == "3" and "only by chance" in " ".join(fourth.lines())


def test_a_better_old_model_does_not_override_a_decoder_flag(rig):
    rig.record(80)
    rig.build()
    rig.is_deaf = True
    result = rig.build(beam_width=3)
    assert not result.keeps_old and Export(rig.output / "export").decoder.beam_width == 3


def test_a_changed_training_flag_starts_anew_and_a_changed_format_only_exports(rig):
    rig.build()
    assert rig.build(export_format="saved_model").export.name == "2"
    assert not (rig.output / "earlier").exists()
    rig.build(learning_rate=0.5)
    assert json.loads((rig.output / "run/config.json").read_text())["learning_rate"] == 0.5
    assert (rig.output / "earlier/run-1/config.json").is_file()


def test_no_scored_sentence_reaches_the_language_model(rig, tmp_path):
    rig.build()
    held_out = texts_of(rig.output, "dev", "test")
    (tmp_path / "more.txt").write_text("\n".join(["Abba, abba!", *map(str.upper, held_out)]))
    result = rig.build(text_files=tmp_path / "more.txt")
    path = Export(result.export).decoder.lm_path
    assert built_from(path, ["abba abba", *held_out]) == [True] + [False] * len(held_out)


def test_a_decoder_that_is_worse_than_greedy_is_not_shipped_unless_asked_for(rig, monkeypatch):
    def worse(*arguments, real=decoder.tune_weights):
        tuning = real(*arguments)
        more = tuning.greedy.cer + ErrorCounts(substitutions=1)
        return dataclasses.replace(tuning, rates=Rates(tuning.greedy.wer, more))

    monkeypatch.setattr(decoder, "tune_weights", worse)
    assert not Export(rig.build().export).decoder.searches
    asked = Export(rig.build(lm_alpha=0.1, hot_words=("cab:3",)).export).decoder
    assert asked.lm_path and (asked.lm_alpha, asked.hot_words) == (0.1, ("cab:3",))


def test_a_corpus_whose_speakers_all_read_one_sentence_gets_no_language_model(rig, tmp_path):
    table = tones.write_corpus(tmp_path / "same", ["abba cede"] * 10)
    result = rig.build(files=table)
    assert not Export(result.export).decoder.lm_path
    assert "It learnt the sentences of 1 test rows" in " ".join(result.lines())


def test_flags_that_say_how_to_read_the_corpus_reach_no_later_stage(rig, tmp_path):
    table = tones.write_corpus(tmp_path / "odd", tones.sentences(20))
    text = table.read_text().replace("wav_filename,transcript", "ort,wort")
    table.write_bytes(text.replace("cab", "c\xe0b").encode("cp1252"))
    flags = {"audio_column": "ort", "text_column": "wort", "text_encoding": "cp1252"}
    (tmp_path / "rules.txt").write_bytes("\xe0 -> a".encode("cp1252"))
    result = rig.build(files=table, replacements_path=tmp_path / "rules.txt", **flags)
    assert "".join(Export(result.export).spec.alphabet.symbols) == " abcde"


@pytest.mark.parametrize("name", ["export", "run", "report.html"])
def test_a_folder_with_the_users_own_work_is_refused_untouched(rig, name):
    (rig.output / name).mkdir(parents=True)
    with pytest.raises(UserError, match=f"{name} was not made by build.*--output_dir"):
        rig.build()
    assert [path.name for path in rig.output.iterdir()] == [name]


@pytest.mark.parametrize("inside", [".", "model"])
def test_it_can_build_inside_the_corpus_again_and_again(rig, inside):
    rig.output = rig.corpus / inside
    assert rig.build().export == rig.build().export


def test_its_own_sets_are_no_corpus_for_it(rig):
    rig.build()
    with pytest.raises(UserError, match=r"--files=.* is where this build writes"):
        rig.build(files=rig.output / "sets/train.jsonl")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--checkpoint_dir=x", "--checkpoint_dir is not a flag"),
        ("--export_format=saved_model --quantize=int8", "--quantize needs"),
        ("--dev_share=0", "needs dev and test sets"),
        ("--text_files=absent.txt", "absent.txt"),
        ("--lm_path= --text_files=a.txt", "--text_files has no effect"),
        ("--lm_path=recordings/000.txt", "is no language model"),
        ("--max_duration=0.1", "None of the 30 rows"),
        ("--files=recordings/few.csv", "too few different clips"),
        ("--conv_strides=1,1", "one entry per convolution"),
    ],
)
def test_what_cannot_work_is_refused_before_any_download(rig, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(rig.corpus.parent)
    monkeypatch.setattr("deepspeech_tf.encoders.pretrained.published.open_repository", None)
    if "few" in flags:
        (rig.corpus / "few.csv").write_text("wav_filename,transcript\n000.wav,ab\n001.wav,ab\n")
    assert COMMAND.run(["--files=recordings", "--output_dir=model", *flags.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_real_frozen_build_transcribes_as_it_reports_and_encodes_only_what_is_new(
    tmp_path, monkeypatch
):
    texts, encoded, real = tones.sentences(70), [], FrozenEncoder.__call__
    monkeypatch.setattr(FrozenEncoder, "__call__", lambda e, c: encoded.extend(c) or real(e, c))
    small = {"pretrained": tiny_model("w2v_bert"), "n_hidden": 24, "conv_channels": 24}
    config = BuildConfig(
        files=tones.write_corpus(tmp_path / "corpus", texts[:64]),
        output_dir=tmp_path / "model",
        encoder_cache_dir=tmp_path / "cache",
        max_steps=400,
        learning_rate=0.01,
        **small,
    )
    result = build(config)
    rows = rows_of(tmp_path / "model", "test")
    heard = Recognizer(result.export).transcribe_many([row["audio_filepath"] for row in rows])
    cer = jiwer.cer([row["text"] for row in rows], [each.text for each in heard])
    assert cer == pytest.approx(result.test.cer) and cer < 0.2
    assert (
        len(encoded) == 64 - len(rows)
        and b"MatMulInteger" in (result.export / "model.onnx").read_bytes()
    )

    encoded.clear()
    shutil.rmtree(tmp_path / "corpus")
    tones.write_corpus(tmp_path / "corpus", texts)
    build(dataclasses.replace(config, max_steps=20))
    assert len(encoded) == 6 - (len(rows_of(tmp_path / "model", "test")) - len(rows))
    assert len({path.stat().st_ino for path in tmp_path.glob("model/**/frozen-*.npz")}) == 1


def test_a_mistyped_corpus_leaves_no_folder_behind(rig):
    with pytest.raises(UserError, match="recordigns does not exist"):
        rig.build(files=rig.corpus.with_name("recordigns"))
    assert not rig.output.exists()
