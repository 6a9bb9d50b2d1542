"""`tf.nn.ctc_loss` in its three forms, behind one contract."""

from collections.abc import Callable

import tensorflow as tf

_CUDNN_MAX_LABELS = 255


def ctc_loss(
    logits: tf.Tensor,
    frame_lengths: tf.Tensor,
    labels: tf.Tensor,
    label_lengths: tf.Tensor,
    *,
    blank: int,
    form: str = "auto",
    on_gpu: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's negative log-likelihood, and whether its labels fit its frames.

    `logits` is [time, batch, classes] and `labels` [batch, width], with any values past
    `label_lengths`. A row that does not fit has loss 0 and no gradient: left to themselves the
    forms raise, or give infinity, or give a finite loss that means nothing.
    """
    logits = tf.cast(logits, tf.float32)
    classes = logits.shape[-1]
    labels = tf.pad(labels, [[0, 0], [0, 1]])
    is_label = tf.sequence_mask(label_lengths, tf.shape(labels)[1])
    repeats = tf.cast((labels[:, 1:] == labels[:, :-1]) & is_label[:, 1:], tf.int32)
    fits = frame_lengths >= label_lengths + tf.reduce_sum(repeats, axis=1)

    # The forms disagree about other positions and share no default, so the blank moves last.
    if blank != classes - 1:
        logits = tf.concat(
            [logits[..., :blank], logits[..., blank + 1 :], logits[..., blank, None]], 2
        )
        labels -= tf.cast(labels > blank, labels.dtype)

    # The other rows stand in with one harmless label.
    is_ordinary = fits & (label_lengths > 0)
    lengths = tf.where(is_ordinary, label_lengths, 1)
    labels = tf.where(is_label & is_ordinary[:, None], labels, 0)[:, : tf.reduce_max(lengths)]
    loss = _chosen_form(form, on_gpu, logits, (tf.maximum(frame_lengths, 1), labels, lengths))

    is_frame = tf.range(tf.shape(logits)[0])[:, None] < frame_lengths
    blanks = logits[..., -1] - tf.reduce_logsumexp(logits, axis=2)
    only_blanks = -tf.reduce_sum(tf.where(is_frame, blanks, 0.0), axis=0)
    return tf.where(is_ordinary, loss, tf.where(fits, only_blanks, 0.0)), fits


_Targets = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
_Form = Callable[[tf.Tensor, _Targets], tf.Tensor]


def _chosen_form(form: str, on_gpu: bool, logits: tf.Tensor, targets: _Targets) -> tf.Tensor:
    def with_gradient(function: _Form, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(values)
            loss = function(values, targets)
        return loss, tape.gradient(loss, values)

    # Every form finds its gradient on the way, so no branch below needs differentiating.
    @tf.custom_gradient
    def loss_of(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        if on_gpu and form in ("auto", "sparse"):
            loss, gradient = tf.cond(
                tf.shape(targets[1])[1] <= _CUDNN_MAX_LABELS,
                lambda: with_gradient(_sparse, values),
                lambda: with_gradient(_dense if form == "auto" else _sparse_on_cpu, values),
            )
        else:
            loss, gradient = with_gradient(_FORMS[form], values)
        return loss, lambda d_loss: tf.math.multiply_no_nan(gradient, d_loss[:, None])

    return loss_of(logits)


def _sparse(logits: tf.Tensor, targets: _Targets) -> tf.Tensor:
    frame_lengths, labels, lengths = targets
    indices = tf.where(tf.sequence_mask(lengths, tf.shape(labels)[1]))
    sparse = tf.SparseTensor(indices, tf.gather_nd(labels, indices), tf.shape(labels, tf.int64))
    return tf.nn.ctc_loss(sparse, logits, None, frame_lengths, blank_index=logits.shape[-1] - 1)


def _sparse_on_cpu(logits: tf.Tensor, targets: _Targets) -> tf.Tensor:
    with tf.device("CPU"):
        return _sparse(logits, targets)


def _dense(logits: tf.Tensor, targets: _Targets, unique: bool = False) -> tf.Tensor:
    frame_lengths, labels, lengths = targets
    # The unique-label path is right only with the blank first, where the padding's 0 is no label.
    logits = tf.concat([logits[..., -1:], logits[..., :-1]], axis=2)
    labels = tf.where(tf.sequence_mask(lengths, tf.shape(labels)[1]), labels + 1, 0)
    uniques = tf.nn.ctc_unique_labels(labels) if unique else None
    return tf.nn.ctc_loss(labels, logits, lengths, frame_lengths, unique=uniques, blank_index=0)


_FORMS: dict[str, _Form] = {
    "auto": _sparse,
    "sparse": _sparse,
    "dense": _dense,
    "dense_unique": lambda logits, targets: _dense(logits, targets, unique=True),
}
