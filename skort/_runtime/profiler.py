"""Recording where this thread's runs spend their time."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any


class Profile:
    def __init__(self, folder: str) -> None:
        #: onnxruntime's events, once the profile has ended.
        self.events: list[dict[str, Any]] = []
        #: The name, seconds and runs of the fused engine's kernels.
        self.kernels: list[tuple[str, float, int]] = []
        self._folder = folder
        self._sessions: dict[Hashable, Any] = {}

    def session(self, key: Hashable, open_with_prefix: Callable[[str], Any]) -> Any:
        """Return the twin of a session that writes its events to a file."""
        if key not in self._sessions:
            prefix = os.path.join(self._folder, str(len(self._sessions)))
            self._sessions[key] = open_with_prefix(prefix)
        return self._sessions[key]

    def end(self) -> None:
        for session in self._sessions.values():
            try:
                self.events += json.loads(Path(session.end_profiling()).read_bytes())
            except json.JSONDecodeError:  # onnxruntime ignores a failed write
                raise OSError(
                    f"The profile could not be written to {self._folder}. Is the disk "
                    "full?"
                ) from None


_current: ContextVar[Profile | None] = ContextVar("profile", default=None)
current = _current.get


@contextmanager
def profiling() -> Iterator[Profile]:
    with tempfile.TemporaryDirectory() as folder:
        token = _current.set(profile := Profile(folder))
        try:
            yield profile
        finally:
            _current.reset(token)
            profile.end()
