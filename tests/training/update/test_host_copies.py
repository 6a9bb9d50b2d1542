"""A GPU idles whenever the host waits for one of its tensors."""

import tensorflow as tf

from deepspeech_tf import TrainConfig
from deepspeech_tf.doctor import steps
from deepspeech_tf.flag_parsing import bundled_settings
from tests.support.placement import copies_to_host


def test_the_count_sees_a_key_that_is_made_on_the_gpu():
    def copies(dtype):
        noise = tf.function(lambda step: tf.random.stateless_uniform([3], tf.stack([step, step])))
        return [*copies_to_host(noise.get_concrete_function(tf.TensorSpec([], dtype))).values()]

    assert (copies(tf.int64), copies(tf.int32)) == ([["StatelessRandomGetKeyCounter"]], [])


def test_a_conformer_step_waits_only_to_learn_whether_its_gradient_is_finite(monkeypatch):
    recipe = bundled_settings(TrainConfig, "conformer_small") | {"precision": "mixed_float16"}
    recipe |= {"batch_seconds": None, "conformer_layers": 2, "extra_heads": ("characters@1",)}
    config = TrainConfig(train_files="a", checkpoint_dir="b", **recipe)
    # The default strategy names no device, so that only the step's own choices show.
    monkeypatch.setattr(steps, "mirrored_strategy", lambda _: tf.distribute.get_strategy())
    step = steps.SyntheticStep(config, ["/GPU:0"], [steps.random_batch(config, [1, 2])])._step
    graph = step._compiled(False).get_concrete_function()
    assert "StatelessRandomUniformV2" in {op.type for op in graph.graph.get_operations()}
    assert [*copies_to_host(graph).values()] == [["If"]]
