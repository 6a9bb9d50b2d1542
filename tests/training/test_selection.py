"""The best checkpoint is chosen among whole scores, measured alike, of checkpoints that exist."""

import shutil

import pytest

from deepspeech_tf import TrainConfig, UserError, train
from deepspeech_tf.artifacts.checkpoints import checkpoint_paths, read_best, read_latest
from deepspeech_tf.training.validation import Validator
from tests.support import fake_step, runs, tones

pytestmark = pytest.mark.usefixtures("faked_step")

DEV_TEXTS = ["ab", "e", "dec bad ace", "cede abba bed"]
SETTINGS = {"max_steps": 6, "eval_steps": 2, "checkpoint_steps": 2, "best_metric": "loss"}


@pytest.fixture
def dev(tmp_path):
    return tones.write_corpus(tmp_path / "dev", DEV_TEXTS)


def before_evaluations(monkeypatch, actions):
    real, waiting = Validator.evaluate, iter(actions)

    def evaluate_after_the_next_action(validator, stops):
        next(waiting, list)()
        return real(validator, stops)

    monkeypatch.setattr(Validator, "evaluate", evaluate_after_the_next_action)


def move(dev, numbers, suffix, new_suffix):
    paths = [dev.with_name(f"train-{number:03}{suffix}") for number in numbers]
    return lambda: [path.rename(path.with_suffix(new_suffix)) for path in paths]


def test_a_partial_score_is_never_recorded(tone_corpus, dev, tmp_path, monkeypatch, caplog):
    away, back = move(dev, [1, 2, 3], ".wav", ".away"), move(dev, [1, 2, 3], ".away", ".wav")
    before_evaluations(monkeypatch, [list, away, back])
    run = tmp_path / "run"
    result = train(runs.config(tone_corpus, run, dev_files=dev, max_to_keep=1, **SETTINGS))
    assert runs.steps(run, "dev_loss") == [2, 6]
    assert result.best_score == min(runs.series(run, "dev_loss"))
    assert "Step 4 gets no dev score: 1 of the 4 clips" in caplog.text

    away()
    with pytest.raises(UserError, match="3 of the 4 rows of --dev_files cannot be read"):
        train(TrainConfig(checkpoint_dir=run))


def test_one_clip_that_stays_away_is_given_up(tone_corpus, dev, tmp_path, monkeypatch):
    before_evaluations(monkeypatch, [list, move(dev, [3], ".wav", ".away")])
    run = tmp_path / "run"
    result = train(runs.config(tone_corpus, run, dev_files=dev, **SETTINGS))
    assert runs.steps(run, "dev_loss") == [2, 6]
    assert result.best_score == pytest.approx(fake_step.dev_loss(6, DEV_TEXTS[:3]))


def test_a_checkpoint_that_is_due_outlives_its_evaluation(tone_corpus, dev, tmp_path, monkeypatch):
    def exhaust():
        raise MemoryError

    before_evaluations(monkeypatch, [exhaust])
    with pytest.raises(UserError, match="Out of memory"):
        train(runs.config(tone_corpus, tmp_path / "run", dev_files=dev, **SETTINGS))
    assert read_latest(tmp_path / "run").step == 2


@pytest.fixture
def finished(tone_corpus, tmp_path):
    """A run whose dev loss is least at step 20, and then rises."""
    folder = tmp_path / "first"
    dev = tones.write_corpus(folder / "dev", ["ab", "ab"])
    settings = SETTINGS | {"max_steps": 80, "eval_steps": 20, "checkpoint_steps": 20}
    train(runs.config(tone_corpus, folder / "run", dev_files=dev, max_to_keep=4, **settings))
    assert read_best(folder / "run").step == 20
    return folder / "run"


def test_a_finished_run_chooses_again_for_each_new_dev_set(finished, dev, tmp_path):
    run, first_best = shutil.copytree(finished, tmp_path / "run"), read_best(finished).step
    result = train(TrainConfig(checkpoint_dir=run, dev_files=dev, max_to_keep=1))
    assert result.step == 80 and read_best(run).step == result.best_step == 60
    assert result.best_score == pytest.approx(fake_step.dev_loss(60, DEV_TEXTS))
    assert runs.records(run) == runs.records(finished)
    runs.assert_same_arrays(run, finished)

    train(TrainConfig(checkpoint_dir=run, dev_files=finished.parent / "dev/train.csv"))
    assert read_best(run).step == first_best


def test_a_lost_best_is_chosen_again(finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    losses = dict(zip(runs.steps(run, "dev_loss"), runs.series(run, "dev_loss"), strict=True))
    best, second, *_ = sorted(losses, key=losses.get)
    checkpoint_paths(run)[best].unlink()
    result = train(TrainConfig(checkpoint_dir=run))
    assert read_best(run).step == result.best_step == second
    assert result.best_score == pytest.approx(losses[second], rel=1e-5)
