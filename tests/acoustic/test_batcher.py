import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from deepspeech_tf.acoustic.batching import Batcher


def test_every_clip_gets_its_own_result_within_the_limits():
    batches = []

    def negate(clips):
        batches.append([len(clip) for clip in clips])
        return [-clip for clip in clips]

    batcher = Batcher(negate, max_clips=8, max_samples=2000)

    def client(seed):
        random = np.random.default_rng(seed)
        clips = [random.normal(size=size) for size in random.integers(1, 2500, 60)]
        for clip, result in zip(clips, batcher.submit(clips), strict=True):
            np.testing.assert_array_equal(result.result(10), -clip)

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(client, range(8)))
    assert sum(map(len, batches)) == 8 * 60
    assert max(map(len, batches)) > 1
    for lengths in batches:
        assert len(lengths) <= 8
        assert len(lengths) == 1 or max(lengths) * len(lengths) <= 2000
        assert sum(lengths) >= 0.5 * max(lengths) * len(lengths)


def test_clips_that_arrive_while_the_model_is_busy_share_a_batch():
    release, sizes = threading.Event(), []

    def held(clips):
        release.wait(10)
        sizes.append(len(clips))
        return clips

    batcher = Batcher(held, max_clips=32, max_samples=10**6)
    results = [batcher.submit([np.zeros(100)])[0] for _ in range(20)]
    release.set()
    for result in results:
        result.result(10)
    assert len(sizes) <= 3


def test_a_failed_batch_fails_only_its_own_clips():
    def fussy(clips):
        if len(clips[0]) == 1:
            raise MemoryError
        return clips

    bad, good = Batcher(fussy, 8, 1000).submit([np.zeros(1), np.zeros(100)])
    with pytest.raises(MemoryError):
        bad.result(10)
    assert len(good.result(10)) == 100
