"""The recordings among a command's files and folders."""

import os
from collections.abc import Iterator, Sequence

from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES, URL, walk_folders


def find_audio(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files, with each folder's audio in name order, and what is wrong with any argument."""
    files: list[str] = []
    problems: list[str] = []
    for argument in arguments:
        if os.path.isdir(argument):
            found = list(_audio_under(argument, problems))
            files += found
            if not found:
                problems.append(
                    f"{argument} holds no audio: name files of other suffixes yourself."
                )
        elif URL.match(argument) and not os.path.exists(argument):
            problems.append(f"{argument} is a URL: download it, and give that path.")
        elif not os.path.exists(argument):
            problems.append(f"{argument} does not exist: check the path.")
        else:
            files.append(argument)
    return files, problems


def _audio_under(folder: str, problems: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        problems.append(f"{error.filename} cannot be listed: {error.strerror}.")

    for parent, _, names in walk_folders(folder, note):
        for name in names:
            if name.lower().endswith(AUDIO_SUFFIXES):
                yield os.path.join(parent, name)


def copies_among(files: Sequence[str]) -> dict[str, str]:
    """A corpus takes a.wav and a.mp4 for one recording. Maps each such copy to the best format."""

    def rank(file: str) -> int:
        suffix = os.path.splitext(file)[1].lower()
        return (*AUDIO_SUFFIXES, suffix).index(suffix)

    best: dict[str, str] = {}
    chosen = {file: best.setdefault(stem_of(file), file) for file in sorted(files, key=rank)}
    return {file: other for file, other in chosen.items() if file != other}


def stem_of(file: str) -> str:
    return os.path.splitext(os.path.abspath(file))[0]
