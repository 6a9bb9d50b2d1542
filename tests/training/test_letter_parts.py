import numpy as np
import pytest

from deepspeech_tf import EvaluateConfig, TrainConfig, evaluate, train
from deepspeech_tf.artifacts import checkpoints
from tests.support import tones

SETTINGS = tones.TINY_MODEL | tones.QUICK_RECIPE | {"share_letter_parts": True, "ema_decay": 0.9}
KERNEL = "head_text/kernel"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    table = tones.write_corpus(tmp_path_factory.mktemp("marks"), tones.sentences(16))
    header, rows = table.read_text().split("\n", 1)
    rows = [row.partition(",") for row in rows.splitlines()]
    marked = str.maketrans("bd", "áé")
    table.write_text("\n".join([header, *(f"{a},{text.translate(marked)}" for a, _, text in rows)]))
    return table


@pytest.fixture(scope="module")
def run(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    files = {"train_files": corpus, "dev_files": corpus, "checkpoint_dir": folder}
    result = train(TrainConfig(**files, **SETTINGS, max_steps=6, eval_steps=6, best_metric="loss"))
    return folder, result


def test_the_folded_kernel_scores_as_training_did(run, corpus):
    folder, result = run
    assert (
        np.abs(checkpoints.read_best(folder).inference_weights["head_text/part_kernel"]).min() > 0
    )
    scores = evaluate(EvaluateConfig(checkpoint_dir=folder, test_files=corpus))
    assert scores.loss == pytest.approx(result.best_score, rel=1e-4)


@pytest.mark.parametrize("shares", [True, False])
def test_a_run_from_it_starts_at_its_kernel(run, corpus, tmp_path, faked_step, shares):
    files = {"train_files": corpus, "checkpoint_dir": tmp_path, "init_from": run[0]}
    train(TrainConfig(**files, share_letter_parts=shares, max_steps=1))
    theirs, ours = (checkpoints.read_best(f).inference_weights for f in (run[0], tmp_path))
    np.testing.assert_allclose(ours[KERNEL], theirs[KERNEL], atol=1e-6)
    assert ("head_text/part_kernel" in ours) == shares
