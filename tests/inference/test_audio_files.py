from pathlib import Path

from deepspeech_tf.inference.transcribe_files import find_audio, output_paths


def test_folders_give_their_audio_once_and_in_order(tmp_path):
    for name in ("b.wav", "a.FLAC", "a.txt", "._b.wav", ".git/c.wav", "deep/c.mp3"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    files, problems = find_audio([str(tmp_path), str(tmp_path / "a.txt")])
    assert files == [str(tmp_path / name) for name in ("a.FLAC", "b.wav", "deep/c.mp3", "a.txt")]
    assert problems == []


def test_each_useless_argument_is_named(tmp_path):
    files, problems = find_audio([str(tmp_path), "missing.wav", "scheme://bucket/a.wav"])
    assert files == []
    for problem, expected in zip(problems, ["no audio", "missing.wav does", "URL"], strict=True):
        assert expected in str(problem)


def test_no_two_inputs_share_an_output():
    files = ["/x/a/1.wav", "/x/b/1.wav", "/x/b/2.wav", "/x/b/2.mp3", "/x/b/2.wav.ogg"]
    names = ["a/1.srt", "b/1.srt", "b/2.wav.srt", "b/2.mp3.srt", "b/2.wav.ogg.srt"]
    assert list(output_paths(files, ".srt", "out").values()) == [Path("out", n) for n in names]
    assert list(output_paths(files, ".srt", None).values()) == [Path("/x", n) for n in names]
