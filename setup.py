"""Builds the operator library with the package. setup.cfg has all the rest."""

import os
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent))
from native import build as native


class CompiledDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildLibrary(build_ext):
    def run(self) -> None:
        folder = native.SOURCES.parent if self.inplace else self.build_lib
        native.build(Path(folder, native.LIBRARY))


class PlatformWheel(bdist_wheel):
    """The library uses nothing of Python's, so one wheel serves all its versions."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", native.wheel_platform(super().get_tag()[2])


if os.environ.get("SKORT_BUILD_KERNELS") == "0":
    setup()
else:
    setup(
        distclass=CompiledDistribution,
        cmdclass={"build_ext": BuildLibrary, "bdist_wheel": PlatformWheel},
        setup_requires=native.requirements(),
    )
