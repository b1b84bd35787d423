"""Undoing a failed call."""

from __future__ import annotations

from typing import Any


class RestoredOnError:
    """Puts an estimator's attributes back if the block raises.

    Training replaces arrays and never writes into them, and only appends to lists, so
    references and lengths are all that must be kept.
    """

    def __init__(self, estimator: Any) -> None:
        self._attributes = vars(estimator)

    def __enter__(self) -> None:
        self._before = self._attributes.copy()
        self._lengths = [(x, len(x)) for x in self._before.values() if type(x) is list]

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is not None:
            self._attributes.clear()
            self._attributes.update(self._before)
            for history, length in self._lengths:
                del history[length:]
