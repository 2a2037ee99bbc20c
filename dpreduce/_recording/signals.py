"""Puts off Python's signal handlers, such as the one that raises KeyboardInterrupt."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps each call in slow enums
import threading
from types import FrameType
from typing import Any

_NUMBERS = tuple(_signal.valid_signals())


class Signals:
    """Between `put_off` and `resume`, signals are only noted."""

    def __init__(self) -> None:
        handlers = zip(_NUMBERS, map(_signal.getsignal, _NUMBERS), strict=True)
        self._handled = [number for number, handler in handlers if callable(handler)]
        self._arrived: dict[int, FrameType | None] = {}
        self._main_thread = threading.main_thread().ident  # no other runs handlers

    def put_off(self) -> dict[int, Any]:
        """Returns the handlers, for `resume`."""
        handlers = {}
        if threading.get_ident() == self._main_thread:
            for number in self._handled:
                handlers[number] = _signal.signal(number, self._arrived.__setitem__)
        return handlers

    def resume(self, handlers: dict[int, Any]) -> None:
        for number, handler in handlers.items():
            _signal.signal(number, handler)
        while self._arrived:
            number, frame = self._arrived.popitem()
            if callable(handlers[number]):
                handlers[number](number, frame)
