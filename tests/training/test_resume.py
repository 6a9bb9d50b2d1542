import contextlib
import logging
import shutil
from dataclasses import replace

import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from deepspeech_tf import EvaluateConfig, TrainConfig, UserError, evaluate, train
from deepspeech_tf.artifacts.checkpoints import Checkpoint, checkpoint_paths, read_best, read_latest
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.training.state import RunState, first_plan, require_room_to_learn
from tests.support import runs, tones

SETTINGS = {"checkpoint_steps": 5, "max_to_keep": 9, "ema_decay": 0.9, "dropout_rate": 0.1}
SETTINGS |= {"lr_schedule": "plateau", "plateau_patience": 1, "warmup_steps": 2, "eval_steps": 2}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    dev = tones.write_corpus(tmp_path_factory.mktemp("dev"), tones.sentences(3, seed=1))
    return SETTINGS | {"dev_files": dev, "max_steps": 12}


@pytest.fixture(scope="module")
def finished(tone_corpus, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(runs.config(tone_corpus, folder, **settings))
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def event_steps(folder, tag):
    files = sorted((folder / "tensorboard").glob("events.*"))
    events = [event for file in files for event in EventFileLoader(str(file)).Load()]
    return [event.step for event in events for value in event.summary.value if value.tag == tag]


def test_a_damaged_checkpoint_falls_back_and_the_run_ends_as_if_unbroken(
    tone_corpus, settings, finished, copy, caplog
):
    for step, path in checkpoint_paths(copy).items():
        if step > 5:
            path.write_bytes(path.read_bytes()[:-100])
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"step": 1')
    train(runs.config(tone_corpus, copy, **settings))
    assert "step-00000012.npz is damaged" in caplog.text
    runs.assert_same_arrays(copy, finished)
    assert read_latest(copy).state == read_latest(finished).state
    assert read_latest(copy).state["plateaus"] > 0
    assert runs.series(copy) == runs.series(finished)
    for tag in ("loss", "loss_average", "ctc_loss", "learning_rate", "clipped_gradient_norm"):
        assert event_steps(copy, f"train/{tag}") == runs.steps(copy) == list(range(1, 13))
    assert event_steps(copy, "dev/wer") == runs.steps(copy, "dev_wer") == [2, 4, 6, 8, 10, 12]


def test_the_best_checkpoint_is_the_last_with_the_lowest_score(finished):
    evaluations = [record for record in runs.records(finished) if "dev_wer" in record]
    scores = {each["step"]: (min(each["dev_wer"], 0.9), each["dev_cer"]) for each in evaluations}
    assert read_best(finished).step == min(reversed(scores), key=scores.get)


def files(folder, pattern="**/*"):
    return {path: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def test_the_best_score_is_the_one_that_evaluate_gives(finished, settings):
    scores = evaluate(EvaluateConfig(checkpoint_dir=finished, test_files=settings["dev_files"]))
    [record] = [r for r in runs.records(finished) if r["step"] == scores.step and "dev_loss" in r]
    assert scores.loss == pytest.approx(record["dev_loss"], rel=1e-4)
    assert scores.cer == pytest.approx(record["dev_cer"])


def test_a_finished_run_changes_nothing(tone_corpus, settings, copy):
    before = files(copy)
    assert train(runs.config(tone_corpus, copy, **settings)).step == 12
    assert files(copy) == before


def test_a_finished_run_knows_its_corpus_moved_renamed_and_reordered(
    tone_corpus, settings, copy, tmp_path, caplog
):
    header, *lines = tone_corpus.read_text().splitlines()
    for name in (line.split(",")[0] for line in lines):
        shutil.copy(tone_corpus.parent / name, tmp_path / f"new-{name}")
    (tmp_path / "new.csv").write_text("\nnew-".join([header, *reversed(lines)]))
    assert train(runs.config(tmp_path / "new.csv", copy, **settings)).step == 12
    assert "new epoch" not in caplog.text


def test_a_finished_run_refuses_more_data_before_it_writes(tone_corpus, settings, copy, tmp_path):
    more = tones.write_corpus(tmp_path / "more", ["ab", "bad", ""], seed=3)
    before = files(copy, "*")
    with pytest.raises(UserError, match=f"is finished.*--init_from={copy}"):
        train(runs.config([tone_corpus, more], copy, **settings))
    assert files(copy, "*") == before


ROWS = [
    Utterance(f"{n}.wav", "ab", "", n, None, 1.0, audio_hashes=bytes([n]) * 16) for n in range(99)
]
CORPORA = {
    "same": ROWS[:80],
    "more": ROWS,
    "fewer": ROWS[:79],
    "corrected": [replace(ROWS[0], text="bad"), *ROWS[1:80]],
    "recorded again": [replace(ROWS[0], audio_hashes=b"x" * 16), *ROWS[1:80]],
}
PLATEAU = {"lr_schedule": "plateau", "dev_files": "dev"}


@pytest.mark.parametrize(
    ("corpus", "state", "flags", "refusal"),
    [
        ("more", {"step": 400}, {"epochs": 40}, "is finished"),
        ("more", {"step": 1500, "total": 1500}, {"max_steps": None}, "is finished"),
        ("corrected", {"step": 400}, {}, "is finished"),
        ("recorded again", {"step": 400}, {}, "is finished"),
        ("fewer", {"step": 400}, {}, "is finished"),
        ("more", {"step": 50, "evaluations_since_best": 2}, {"early_stop_patience": 2}, "finished"),
        ("corrected", {"step": 370}, {}, "lowered its learning rate"),
        ("more", {"step": 400}, {"max_steps": 800, "decay_steps": 400}, "lowered"),
        ("more", {"step": 200, "plateaus": 5}, PLATEAU, "lowered"),
        ("more", {"step": 398}, {"lr_schedule": "constant"}, "less than an epoch"),
        ("same", {"step": 400}, {}, None),
        ("fewer", {"step": 398}, {}, None),
        ("more", {"step": 2}, {}, None),
        ("more", {"step": 200}, {}, None),
        ("more", {"step": 400}, {"epochs": 45}, None),
    ],
)
def test_a_changed_corpus_needs_a_run_that_can_still_learn(corpus, state, flags, refusal):
    total = {} if "epochs" in flags else {"max_steps": 400}
    config = TrainConfig(train_files="a", checkpoint_dir="run", batch_size=8, **total | flags)
    saved = RunState(first_plan(CORPORA["same"], config, 0.1), "", **{"total": 400} | state)
    record = TrainingRecord.of(CORPORA["same"])
    checkpoint = Checkpoint(saved.step, None, None, saved.to_json(), {}, None, record)
    with pytest.raises(UserError, match=refusal) if refusal else contextlib.nullcontext():
        require_room_to_learn(checkpoint, config, CORPORA[corpus])


@pytest.mark.slow
def test_a_changed_batch_size_is_announced_and_starts_a_whole_epoch(
    tone_corpus, settings, copy, caplog
):
    changed = {"max_steps": None, "epochs": 2, "batch_size": 24, "cpu_replicas": 2}
    assert train(runs.config(tone_corpus, copy, **settings | changed)).step == 15
    assert "--batch_size changed from 8 to 24, so a new epoch starts" in caplog.text
    assert sorted(runs.series(copy, "utterances")[12:]) == [16, 24, 24]


@pytest.mark.usefixtures("faked_step")
def test_a_best_by_another_measure_is_not_lost(tone_corpus, settings, finished, copy):
    changed = {"best_metric": "loss", "max_steps": 13, "max_to_keep": 1}
    result = train(runs.config(tone_corpus, copy, **settings | changed))
    assert read_best(copy).step == result.best_step
    assert read_best(next(copy.glob("former-best-*"))).step == read_best(finished).step


@pytest.mark.usefixtures("faked_step")
def test_a_changed_corpus_is_announced_and_joins_the_record(settings, copy, tmp_path, caplog):
    fewer_symbols = tones.write_corpus(tmp_path / "other", ["ab", "bad"], seed=3)
    longer = {"max_steps": 13, "lr_schedule": "constant"}
    assert train(runs.config(fewer_symbols, copy, **settings | longer)).step == 13
    assert "The corpus changed from 64 utterances" in caplog.text
    record = read_latest(copy).trained_on
    assert (len(record.clips), len(record.corpus), record.is_complete) == (66, 2, True)


def test_a_changed_model_or_alphabet_is_refused(tone_corpus, settings, copy, tmp_path):
    (tmp_path / "alphabet.txt").write_text(" \na\nb\nc\nd\ne\nf\n")
    changed = {"n_hidden": 8, "alphabet_config_path": tmp_path / "alphabet.txt"}
    with pytest.raises(UserError, match=r"--n_hidden was 24 and is now 8.*\['f'\].*--init_from"):
        train(runs.config(tone_corpus, copy, **settings | changed))


def test_with_every_checkpoint_damaged_there_is_no_fresh_start(tone_corpus, settings, copy):
    for path in checkpoint_paths(copy).values():
        path.write_bytes(b"")
    for _ in range(2):
        with pytest.raises(UserError, match="Every checkpoint"):
            train(runs.config(tone_corpus, copy, **settings))


@pytest.mark.usefixtures("faked_step")
def test_early_stopping_holds_on_a_restart(tone_corpus, settings, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    config = runs.config(tone_corpus, tmp_path, early_stop_patience=2, **settings)
    assert train(config).step == train(config).step == 6
    assert caplog.text.count("Stopped early") == 1
