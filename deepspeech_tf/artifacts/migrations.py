"""Reading what earlier releases stored: one function from each format version to the next.

The rest of the code sees only the current form, so a default is free to change. A new stored
setting needs a new version here, with the value under which an older run behaves as it did.
"""

from collections.abc import Callable
from typing import Any

from deepspeech_tf.errors import UserError

FORMAT_VERSION = 3
"""Of checkpoints, exports and config.json alike."""

Stored = dict[str, Any]


def upgraded(kind: str, stored: Stored, path: object) -> Stored:
    """The description of a "checkpoint", an "export" or a "config", in the current form."""
    stored = dict(stored)
    version = stored.pop("format_version")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade deepspeech-tf."
        )
    for migrate in _MIGRATIONS[kind][version - 1 :]:
        stored = migrate(stored)
    return stored


def _spec_1_to_2(spec: Stored) -> Stored:
    rules = {"transcript_tags": "read", "cased_letters": "", "replacements": []}
    return spec | {"text": rules | spec["text"]}


def _spec_2_to_3(spec: Stored) -> Stored:
    """Version 2 could leave out a rule of the normaliser."""
    text = {"text_casing": "lower", "kept_punctuation": ""} | _spec_1_to_2(spec)["text"]
    return {"encoder": "deep_speech_2"} | spec | {"text": text}


def _checkpoint_1_to_2(stored: Stored) -> Stored:
    state = {"best_cer": None} | stored["state"]
    return stored | {"spec": _spec_1_to_2(stored["spec"]), "state": state}


def _checkpoint_2_to_3(stored: Stored) -> Stored:
    state = {"total": 0} | stored["state"]
    state["plan"] = {"batch_seconds": None} | state["plan"]
    state["criterion"] = state.pop("yardstick")
    frozen = stored.get("frozen")
    frozen = frozen and {"file": frozen["file"], "digests": dict.fromkeys(frozen["arrays"])}
    spec = _spec_2_to_3(stored["spec"])
    return stored | {"spec": spec, "state": state, "frozen": frozen, "trained_on": None}


def _export_2_to_3(stored: Stored) -> Stored:
    return {"step": 0, "decoder": {}, "trained_on": None} | _spec_2_to_3(stored)


def _config_1_to_2(stored: Stored) -> Stored:
    return {
        "transcript_tags": None,
        "replacements_path": None,
        "output_bias": "zero",
        "pretrained": None,
        "pretrained_language": None,
        "pretrained_layers": [],
        "pretrained_head": "recurrent",
        "tune_encoder": False,
        "encoder_cache_dir": None,
        "encoder_lr_ratio": 0.1,
        "head_only_steps": 0,
        "recompute_activations": False,
    } | stored


def _config_2_to_3(stored: Stored) -> Stored:
    """Only the first two are new. Early files of version 2 lack the others too."""
    return {
        "placeholders": [],
        "share_letter_parts": False,
        "tier": [],
        "transcript_suffix": None,
        "time_unit": None,
        "subwords": None,
        "encoder": "deep_speech_2",
        "conformer_layers": 6,
        "conformer_width": 144,
        "conformer_kernel": 15,
        "attention_heads": 4,
        "attention_chunk_frames": 0,
        "attention_past_chunks": 4,
        "encoder_dropout_rate": 0.0,
        "consistency_weight": 0.0,
        "loader_processes": 0,
        "batch_seconds": None,
    } | stored


_MIGRATIONS: dict[str, list[Callable[[Stored], Stored]]] = {
    "checkpoint": [_checkpoint_1_to_2, _checkpoint_2_to_3],
    "export": [_spec_1_to_2, _export_2_to_3],
    "config": [_config_1_to_2, _config_2_to_3],
}
