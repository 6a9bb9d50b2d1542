import os
import threading

from deepspeech_tf.startup import native_stderr_held_back


def test_stderr_comes_back_when_two_threads_hold_it_at_once(capfd):
    second_is_in, first_is_out = threading.Event(), threading.Event()

    def second():
        with native_stderr_held_back():
            second_is_in.set()
            first_is_out.wait(10)

    thread = threading.Thread(target=second)
    with native_stderr_held_back():
        thread.start()
        second_is_in.wait(0.2)
        with native_stderr_held_back():
            os.write(2, b"noise")
    first_is_out.set()
    thread.join()
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"
