"""Settings for turning log-probabilities into words."""

from dataclasses import dataclass

from deepspeech_tf.config.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class DecoderConfig(Settings):
    """Decoding."""

    lm_path: str | None = setting(None, "KenLM language model, ARPA or binary.", is_path=True)
