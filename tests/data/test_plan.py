import numpy as np
import pytest

from deepspeech_tf.data.plan import batches_per_epoch, plan_epoch, plan_speeds


def as_lists(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("seed", range(20))
def test_every_utterance_comes_once_and_the_plan_is_pure(seed):
    random = np.random.default_rng(seed)
    count, size, epoch = random.integers(1, 200), random.integers(1, 40), random.integers(3)
    durations = random.uniform(0.2, 20, count)
    batches = plan_epoch(durations, seed, epoch, size)
    assert sorted(np.concatenate(batches)) == list(range(count))
    assert len(batches) == batches_per_epoch(count, size)
    assert sum(len(batch) != size for batch in batches) <= 1
    assert as_lists(batches) == as_lists(plan_epoch(durations.copy(), seed, epoch, size))


def test_the_first_epoch_is_sorted_and_later_ones_are_shuffled_buckets():
    durations = np.random.default_rng(0).uniform(1, 15, 2000)
    assert (np.diff(durations[np.concatenate(plan_epoch(durations, 1, 0, 16))]) >= 0).all()
    second = plan_epoch(durations, 1, 1, 16)
    assert abs(np.corrcoef([durations[b].mean() for b in second], range(len(second)))[0, 1]) < 0.3
    assert durations.sum() / sum(durations[b].max() * len(b) for b in second) > 0.9
    for other in (plan_epoch(durations, 1, 2, 16), plan_epoch(durations, 2, 1, 16)):
        assert len({frozenset(b) for b in second} & {frozenset(b) for b in other}) < 3


def test_batches_stay_tight_when_speeds_change():
    durations = np.random.default_rng(0).uniform(1, 15, 2000)
    played = durations / plan_speeds(2000, 1, 1, 0.2)
    batches = plan_epoch(durations, 1, 1, 16, 0.2)
    assert played.sum() / sum(played[batch].max() * 16 for batch in batches) > 0.95
