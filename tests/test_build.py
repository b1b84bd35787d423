"""The choices of native/build.py, on systems that are only pretended."""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).parents[1] / "native" / "build.py"
pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="it needs the source tree")


@pytest.fixture
def build(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    return SimpleNamespace(**runpy.run_path(SCRIPT))


@pytest.mark.parametrize("python", ["macosx_10_13_universal2", "macosx_14_0_arm64"])
def test_a_wheel_from_an_arm_mac_has_a_valid_tag(build, monkeypatch, python):
    tags = pytest.importorskip("packaging.tags")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert build.wheel_platform(python) in tags.mac_platforms((14, 0), "arm64")


@pytest.mark.skipif(sys.platform == "win32", reason="it runs a shell script")
def test_zig_replaces_a_compiler_that_is_a_stub(build, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for status, needed in ((1, [build.ZIGLANG]), (0, [])):
        (tmp_path / "clang++").write_text(f"#!/bin/sh\nexit {status}\n")
        os.chmod(tmp_path / "clang++", 0o755)
        assert build.requirements() == needed


@pytest.mark.parametrize(
    "variable, command",
    [
        (r"C:\tools\clang++.exe", [r"C:\tools\clang++.exe"]),
        (r'"C:\Program Files\clang++.exe" -w', [r"C:\Program Files\clang++.exe", "-w"]),
        ("ccache g++", ["ccache", "g++"]),
    ],
)
def test_the_compiler_in_cxx(build, monkeypatch, variable, command):
    monkeypatch.setenv("CXX", variable)
    assert build._system_compiler() == command
