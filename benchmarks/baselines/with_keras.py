"""One training step from stock, masked Keras layers in a `tf.function`."""

import warnings

import keras
import tensorflow as tf

from deepspeech_tf import TrainConfig
from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.training.resolver import choose_encoder

# The mask is handed to each layer that needs it, so none has to pass it on.
warnings.filterwarnings("ignore", ".*does not support masking")


class Model(keras.Model):
    def __init__(self, config: TrainConfig, classes: int) -> None:
        super().__init__()
        layers, self.settings = keras.layers, config
        self.is_2d = config.convolutions[0].frequency_kernel is not None
        self.front = keras.Sequential()
        for shape in config.convolutions:
            kernel = (shape.frequency_kernel, shape.time_kernel)[not self.is_2d :]
            stride = (shape.frequency_stride, shape.time_stride)[not self.is_2d :]
            conv_type = layers.Conv2D if self.is_2d else layers.Conv1D
            self.front.add(conv_type(config.conv_channels, kernel, stride, "same", use_bias=False))
            self.front.add(layers.BatchNormalization())
            self.front.add(layers.ReLU(config.relu_clip))
        cell_type, depths = getattr(layers, config.rnn_type.upper()), range(config.rnn_layers)
        self.recurrent = [
            layers.Bidirectional(cell_type(config.n_hidden, return_sequences=True)) for _ in depths
        ]
        self.norms = [layers.BatchNormalization() for _ in depths]
        self.dropout, self.head = layers.Dropout(config.dropout_rate), layers.Dense(classes)

    def call(self, features: tf.Tensor, frames: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.is_2d:  # Frequency first, the layout that is fast on a CPU.
            values = self.front(tf.transpose(features, [0, 2, 1])[..., None], training=training)
            values = tf.transpose(values, [0, 2, 1, 3])
            values = tf.reshape(values, [values.shape[0], -1, values.shape[2] * values.shape[3]])
        else:
            values = self.front(features, training=training)
        values = self.dropout(values, training=training)
        mask = tf.sequence_mask(frames, tf.shape(values)[1])
        for layer, norm in zip(self.recurrent, self.norms, strict=True):
            outputs = norm(layer(values, mask=mask), mask=mask, training=training)
            outputs = self.dropout(outputs, training=training)
            is_residual = self.settings.residual and outputs.shape[-1] == values.shape[-1]
            values = values + outputs if is_residual else outputs
        return self.head(values)


class KerasTrainer:
    def __init__(self, config: TrainConfig, classes: int, batches: list[Batch]) -> None:
        stride = choose_encoder(config).frame_samples // config.hop_samples
        rows = len(batches[0].weights)
        self.batches = [
            tuple(map(tf.constant, (b.inputs, -(-b.lengths // stride), *b.labels["characters"])))
            for b in batches
        ]
        self.model, self.blank = Model(config, classes), classes - 1
        self.model(*self.batches[0][:2])
        self.parameters = sum(w.value.shape.num_elements() for w in self.model.trainable_weights)
        self.optimizer = keras.optimizers.AdamW(
            config.learning_rate, global_clipnorm=config.max_grad_norm
        )
        self.optimizer.build(self.model.trainable_weights)
        counts, labels = tf.TensorSpec([rows], tf.int32), tf.TensorSpec([rows, None], tf.int32)
        features = tf.TensorSpec([rows, None, config.feature_size])
        self.compiled = tf.function(self.train, [features, counts, labels, counts])

    def train(
        self, features: tf.Tensor, frames: tf.Tensor, labels: tf.Tensor, lengths: tf.Tensor
    ) -> tf.Tensor:
        sparse = tf.RaggedTensor.from_tensor(labels, lengths).to_sparse()
        with tf.GradientTape() as tape:
            logits = self.model(features, frames, training=True)
            losses = tf.nn.ctc_loss(sparse, logits, None, frames, False, blank_index=self.blank)
            loss = tf.reduce_mean(losses)
        weights = self.model.trainable_weights
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    def step(self, batch: int) -> float:
        return float(self.compiled(*self.batches[batch]))
