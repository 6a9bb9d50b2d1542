import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.training.settings import OptimizerConfig
from deepspeech_tf.training.update.optimizer import (
    LossScale,
    Optimizer,
    WeightAverage,
    larc_factor,
    learning_rate,
)

RATE, B1, B2, MOMENTUM, DECAY, EPSILON = 0.1, 0.8, 0.9, 0.7, 0.3, 0.01


def reference(rule, weights, gradients, decay):
    mean, square = np.zeros_like(weights), 0.0
    for count, gradient in enumerate(gradients, 1):
        if rule == "sgd":
            mean = MOMENTUM * mean + gradient
            weights = weights - RATE * mean
        elif rule == "novograd":
            norm = np.sum(gradient**2)
            square = norm if count == 1 else B2 * square + (1 - B2) * norm
            mean = B1 * mean + gradient / (np.sqrt(square) + EPSILON) + decay * weights
            weights = weights - RATE * mean
        else:
            mean, square = B1 * mean + (1 - B1) * gradient, B2 * square + (1 - B2) * gradient**2
            size = RATE * np.sqrt(1 - B2**count) / (1 - B1**count)
            shrunk = weights * (1 - RATE * decay * (rule == "adamw"))
            weights = shrunk - size * mean / (np.sqrt(square) + EPSILON)
    return weights


@pytest.mark.parametrize("rule", ["adam", "adamw", "sgd", "novograd"])
def test_update_rules_match_numpy_and_decay_only_kernels(rule):
    start, *gradients = np.random.default_rng(0).normal(size=(5, 2, 3)).astype(np.float32)
    variables = {"layer/kernel": tf.Variable(start), "layer/bias": tf.Variable(start)}
    config = OptimizerConfig(
        optimizer=rule, beta1=B1, beta2=B2, momentum=MOMENTUM, weight_decay=DECAY, epsilon=EPSILON
    )
    optimizer = Optimizer(config, variables, {"layer/kernel"})
    for gradient in gradients:
        optimizer.apply([tf.constant(gradient)] * 2, dict.fromkeys(variables, tf.constant(RATE)))
    for variable, decay in zip(variables.values(), (DECAY, 0), strict=True):
        np.testing.assert_allclose(variable, reference(rule, start, gradients, decay), atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_larc_matches_its_formula(seed):
    random = np.random.default_rng(seed)
    weights, gradient = (random.normal(size=7) * 10 ** random.uniform(-4, 4) for _ in range(2))
    rate, eta = 10 ** random.uniform(-4, 0), 0.02
    ratio = eta * np.linalg.norm(weights) / (np.linalg.norm(gradient) + 1e-7)
    tensors = [tf.constant(value, tf.float32) for value in (weights, gradient, rate)]
    for mode, expected in (("scale", max(ratio, 1e-7)), ("clip", min(max(ratio / rate, 1e-7), 1))):
        assert float(larc_factor(*tensors, eta, mode)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("mode", ["clip", "scale"])
def test_larc_lets_a_zero_variable_learn_and_survives_a_zero_rate(mode):
    assert larc_factor(tf.zeros(3), tf.ones(3), tf.constant(0.1), 0.01, mode) == 1
    for weights in (tf.zeros(3), tf.ones(3)):
        assert np.isfinite(larc_factor(weights, tf.zeros(3), tf.constant(0.0), 0.01, mode))


def test_the_weight_average_matches_numpy_and_swaps_back_exactly():
    values = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
    variable = tf.Variable(values[0])
    average, expected = WeightAverage({"w": variable}, 0.6), np.zeros(3)
    for count, value in enumerate(values, 1):
        variable.assign(value)
        average.update(tf.constant(count))
        decay = min(0.6, (1 + count) / (10 + count))
        expected = decay * expected + (1 - decay) * value
    average.swap()
    np.testing.assert_allclose(variable, expected, atol=1e-6)
    average.swap()
    np.testing.assert_array_equal(variable, values[-1])


def test_schedules_match_numpy():
    done = np.arange(1, 21) / 20
    shapes = {
        "constant": np.ones(20),
        "cosine": 0.1 + 0.9 * np.cos(done * np.pi / 2) ** 2,
        "polynomial": 0.1 + 0.9 * (1 - done) ** 3,
        "exponential": np.geomspace(1, 0.1, 21)[1:],
    }
    settings = {"learning_rate": 2, "warmup_steps": 4, "final_lr_ratio": 0.1, "decay_power": 3}
    for name, shape in shapes.items():
        expected = 2 * np.concatenate([[0.25, 0.5, 0.75, 1], shape, shape[-1:]])
        for total, more in ((24, {}), (99, {"decay_steps": 24})):
            config = OptimizerConfig(lr_schedule=name, **settings, **more)
            np.testing.assert_allclose(
                [learning_rate(config, s, total) for s in range(1, 26)], expected
            )
    config = OptimizerConfig(lr_schedule="plateau", plateau_reduction=0.25, **settings)
    assert [learning_rate(config, 9, 24, plateaus) for plateaus in range(3)] == [2, 0.5, 0.2]


def test_the_loss_scale_halves_on_overflow_and_doubles_after_a_calm_stretch():
    loss_scale = LossScale()
    update, first = tf.function(loss_scale.update, autograph=False), float(loss_scale.scale)
    update(tf.constant(False))
    for _ in range(999):
        update(tf.constant(True))
    assert loss_scale.scale == first / 2
    update(tf.constant(True))
    assert loss_scale.scale == first
