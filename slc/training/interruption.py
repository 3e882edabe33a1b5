"""Turning Ctrl-C and SIGTERM into a request to stop between two steps."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class StopRequest(threading.Event):
    """Set by the first signal. A second one stops at once."""

    signal_number = signal.SIGINT.value
    insisted = False

    def __enter__(self) -> Self:
        # Python lets only the main thread handle signals.
        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        heard = [n for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)]
        self._before = {number: signal.signal(number, self._hear) for number in heard}
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.is_set():
            self.insisted = True
            raise KeyboardInterrupt
        self.signal_number = number
        self.set()
