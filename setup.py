"""Compiles the kernels, and tags the wheel with their platform. pyproject.toml has all the rest."""

import shutil
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).resolve().parent / "scripts"))

import build_backend  # which puts the package on the path

from arrowtok.errors import InstallError
from arrowtok.kernels.runtime import building


class BuildWithKernels(build_py):
    def run(self) -> None:
        # The build stays in the source folder too, for Python that is started there.
        try:
            built = building.build(build_backend.target())
        except InstallError as error:
            raise SystemExit(str(error)) from None
        if self.editable_mode:
            return
        # A kernel that was deleted since an earlier build would still be there.
        shutil.rmtree(Path(self.build_lib, "arrowtok"), ignore_errors=True)
        super().run()
        shutil.copytree(built, self.build_lib / built.relative_to(building.ROOT))


class WheelForEveryPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """A wheel for this machine has its own tag, since Alpine takes no manylinux wheel."""
        platform = build_backend.target()
        is_portable = build_backend.is_target_named() or platform.name == "darwin-aarch64"
        return "py3", "none", platform.wheel_tag if is_portable else super().get_tag()[2]


class WithMachineCode(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    distclass=WithMachineCode,
    cmdclass={"build_py": BuildWithKernels, "bdist_wheel": WheelForEveryPython},
)
