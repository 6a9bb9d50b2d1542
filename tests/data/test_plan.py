import numpy as np
import pytest

from deepspeech_tf.data import plan
from deepspeech_tf.data.plan import ByRows, plan_speeds, sizes_by_seconds


def plan_epoch(durations, seed, epoch, size, reach=0):
    return plan.plan_epoch(durations, seed, epoch, ByRows(len(durations), size), reach)


def as_lists(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("seed", range(20))
def test_every_utterance_comes_once_and_the_plan_is_pure(seed):
    random = np.random.default_rng(seed)
    count, size, epoch = random.integers(1, 200), random.integers(1, 40), random.integers(3)
    durations = random.uniform(0.2, 20, count)
    batches = plan_epoch(durations, seed, epoch, size)
    assert sorted(np.concatenate(batches)) == list(range(count))
    assert len(batches) == -(-count // size)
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


@pytest.mark.parametrize("seed", range(30))
def test_no_batch_by_seconds_passes_its_limit_and_none_is_worse_than_the_trials(seed):
    random = np.random.default_rng(seed)
    durations = random.lognormal(1.5, random.uniform(0, 1), random.integers(1, 400))
    seconds, reach, shares = random.uniform(5, 300), random.choice([0, 0.1, 0.155]), seed % 5 + 1
    sizes = sizes_by_seconds(durations, seconds, reach)

    def share_of(lengths):
        return -(-len(lengths) // shares) * lengths.max()

    trials = [np.sort(durations)[rows] / (1 - reach) for rows in sizes.worst(shares)]
    assert trials[0].max() == durations.max() / (1 - reach)
    for epoch in range(4):
        batches = plan.plan_epoch(durations, seed, epoch, sizes, reach)
        assert sorted(np.concatenate(batches)) == [*range(len(durations))]
        assert sorted(map(len, batches)) == sorted(sizes.ordered)
        lengths = durations / plan_speeds(len(durations), seed, epoch, reach)
        for batch in batches:
            assert len(batch) == 1 or len(batch) * lengths[batch].max() <= seconds
        assert max(share_of(lengths[b]) for b in batches) <= 1.07 * max(map(share_of, trials))


def test_batches_by_seconds_are_nearly_full():
    durations = np.random.default_rng(0).uniform(1, 20, 5000)
    batches = plan.plan_epoch(durations, 1, 1, sizes_by_seconds(durations, 400, 0))
    assert 0.88 < durations.sum() / (400 * len(batches)) < 1
