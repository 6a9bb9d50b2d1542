"""The labels of a finished CTC model."""

from typing import Any

from deepspeech_tf.artifacts.pretrained.repository import Repository, damaged, read_json
from deepspeech_tf.errors import UserError

_DEFAULT_TOKENS = {
    "pad_token": "<pad>",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "word_delimiter_token": "|",
}


def read_vocabulary(
    repository: Repository, language: str | None, classes: int
) -> tuple[dict[str, int], list[int]]:
    """The row of the model's head for each symbol that is printed, and the rows of the blank.

    There are two if the files cannot tell. fairseq's blank is <s> in row 0, and a converted model
    may keep those names, with any pad_token_id. So may one that transformers trained on <pad>.
    """
    path = repository.fetch("vocab.json")
    vocabulary = read_json(path)
    settings = read_json(repository.find("tokenizer_config.json"))
    if any(isinstance(value, dict) for value in vocabulary.values()):
        language = language or settings.get("target_lang")
        if language not in vocabulary:
            raise UserError(
                f"{repository.name} has a vocabulary for each of {len(vocabulary)} languages. "
                f"Choose one by its code, such as {', '.join(sorted(vocabulary)[:3])}."
            )
        vocabulary = vocabulary[language]
    if not isinstance(vocabulary, dict) or any(type(row) is not int for row in vocabulary.values()):
        raise damaged(path, "It must give each symbol a number.")

    # Tokens that were added to the vocabulary later are listed only in the settings.
    added = settings.get("added_tokens_decoder", {})
    rows = {_text(token): int(row) for row, token in added.items()} | vocabulary
    if _text(settings.get("pad_token")) not in rows:  # An older tokenizer has two more files.
        settings |= read_json(repository.find("special_tokens_map.json"))
        rows = read_json(repository.find("added_tokens.json")) | rows
    if any(type(row) is not int for row in rows.values()):
        raise damaged(repository.fetch("added_tokens.json"), "It must give each symbol a number.")
    tokens = {key: _text(settings.get(key) or token) for key, token in _DEFAULT_TOKENS.items()}
    separator = tokens.pop("word_delimiter_token")
    special = {*tokens.values(), *(_text(t) for t in added.values() if t.get("special"))}
    special |= {"<s>", "<pad>"}
    blank = rows.get(tokens["pad_token"], -1)
    if not 0 <= blank < classes:
        raise UserError(
            f"{repository.name} has no output for its blank, {tokens['pad_token']}. Check "
            "vocab.json, and pad_token in tokenizer_config.json."
        )

    symbols: dict[str, int] = {}
    for token, row in sorted(rows.items(), key=lambda item: item[1]):
        if token in special and token != separator:
            continue
        symbol = token.lower() if settings.get("do_lower_case") else token
        symbol = " " if token == separator else symbol
        if not 0 <= row < classes or symbol in symbols:
            raise UserError(
                f"In {path}, {token!r} is not exactly one of the model's {classes} outputs. "
                "Check that the vocabulary and the weights are of the same model."
            )
        symbols[symbol] = row
    return symbols, [blank, 0] if blank and rows.get("<s>") == 0 else [blank]


def _text(token: Any) -> str:
    """A token is stored as its text, or as an object that holds it."""
    return token["content"] if isinstance(token, dict) else token
