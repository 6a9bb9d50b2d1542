import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from deepspeech_tf.storage.atomic import FileKept, atomic_file, partial_path, publish, write_text

WRITER = """
import pathlib, sys
from deepspeech_tf.storage.atomic import atomic_file, partial_path
folder = pathlib.Path(sys.argv[1])
with atomic_file(folder / "a.txt") as file, partial_path(folder) as partial:
    partial.mkdir()
    (partial / "weights").write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_the_next_writer_clears_what_a_dead_one_left_and_spares_a_live_one(tmp_path, stop):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_text(tmp_path / "b.txt", "b")
        assert len(list(tmp_path.glob(".*.partial"))) == 2
        assert len(list(tmp_path.rglob("weights"))) == 1
        getattr(writer, stop)()
        writer.wait()
    write_text(tmp_path / "b.txt", "b")
    assert os.listdir(tmp_path) == ["b.txt"]


def test_other_files_and_the_targets_of_links_are_left_alone(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / ".link.0123abcd.partial").symlink_to("mine")
    for name in ("film.0123abcd.partial", ".notes.partial"):
        (tmp_path / name).write_text("mine")
    before = set(tmp_path.rglob("*"))
    write_text(tmp_path / "a.txt", "a")
    assert set(tmp_path.rglob("*")) == before | {tmp_path / "a.txt"}


def test_writers_in_one_folder_never_remove_each_others_work(tmp_path):
    def write(number):
        write_text(tmp_path / f"{number}.txt", str(number))
        with partial_path(tmp_path) as partial:
            partial.mkdir()
            (partial / "a.txt").write_text(str(number))
            publish(partial, tmp_path / str(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(100)))
    for number in range(100):
        assert (tmp_path / f"{number}.txt").read_text() == str(number)
        assert (tmp_path / f"{number}/a.txt").read_text() == str(number)


def test_without_locks_files_are_written_and_none_is_cleared(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with atomic_file(tmp_path / "a.txt") as file:
        file.write("a")
        write_text(tmp_path / "b.txt", "b")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"a", "b"}


@pytest.mark.parametrize("has_links", [True, False])
def test_a_new_file_never_replaces_one_that_appeared_meanwhile(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    with atomic_file(tmp_path / "a.txt", may_replace=bool) as file:
        file.write("new")
    with pytest.raises(FileKept), atomic_file(tmp_path / "b.txt", may_replace=bool) as file:
        file.write("new")
        (tmp_path / "b.txt").write_text("mine")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a.txt": "new", "b.txt": "mine"}


@pytest.mark.parametrize("letter", ["a", "ሰ", "𞤀"])
def test_the_longest_name_can_be_written(tmp_path, letter):
    name = letter * (255 // len(letter.encode()))
    write_text(tmp_path / name, "a")
    assert os.listdir(tmp_path) == [name]
