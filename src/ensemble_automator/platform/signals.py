"""The signals that stop a run: Ctrl-C, `kill` and a closed terminal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def stop_signals() -> list[signal.Signals]:
    """Those that this thread can take over: not one that is ignored, as under nohup, or handled outside Python."""
    if threading.current_thread() is not threading.main_thread():
        return []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) not in (None, signal.SIG_IGN)]


@contextmanager
def signals_held() -> Iterator[None]:
    """They wait for the end of the block, and the caller's handlers for them are then put back."""
    held: list[int] = []
    before = {number: signal.signal(number, lambda received, frame: held.append(received)) for number in stop_signals()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
