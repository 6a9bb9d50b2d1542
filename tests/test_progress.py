import logging

from deepspeech_tf import progress


def test_start_up_is_left_out_of_the_time_left(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    clock = iter([0, 25, 30, 35])
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    shown = progress.Progress("Training", 1000, "step", done=500)
    for count in (1, 10, 10):
        shown.advance(count)
    assert caplog.messages == ["Training: step 501/1000", "Training: step 521/1000, 03:59 left"]
