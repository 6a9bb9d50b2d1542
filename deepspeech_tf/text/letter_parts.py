"""What letters have in common: a syllable's consonant and vowel, or a letter's base and marks."""

import collections
import re
import unicodedata
from collections.abc import Sequence

# Unicode names each letter of these scripts by its sound, as in ETHIOPIC SYLLABLE QWAA.
_SYLLABLE = re.compile(
    r"((?:ETHIOPIC|VAI) SYLLABLE|CANADIAN SYLLABICS|"
    r"(?:CHEROKEE(?: SMALL)?|HIRAGANA|KATAKANA) LETTER) ((?:.* )?(?:[^AEIOU ]+?)?)(W?[AEIOU]+)"
)


def parts_of(label: str) -> set[str]:
    """A digraph or a subword is not the sum of its letters, and so is its own only part."""
    base, *marks = list(unicodedata.normalize("NFD", label))
    if len(label) > 1 and not all(unicodedata.category(mark)[0] == "M" for mark in marks):
        return {label}
    if syllable := _SYLLABLE.fullmatch(unicodedata.name(base, "")):
        script, consonant, vowel = syllable.groups()
        return {f"{script} {consonant}-", f"{script} -{vowel}", *marks}
    return {base, *marks}


def shared_parts(labels: Sequence[str]) -> list[list[int]]:
    """For each part that several labels have, their indices."""
    owners = collections.defaultdict(list)
    for index, label in enumerate(labels):
        for part in parts_of(label):
            owners[part].append(index)
    return [owners[part] for part in sorted(owners) if len(owners[part]) > 1]
