"""setup.cfg describes the package. With REAME_BUNDLE set to a folder of libraries, this makes a platform wheel."""

import os
import re
import shutil
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

BUNDLE = os.environ.get("REAME_BUNDLE", "")
BUILD_TOOLS = re.compile(r"(cmake|ninja|pip)(?![\w.-])")


class BundledDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True

    def parse_config_files(self, *args, **kwargs) -> None:
        super().parse_config_files(*args, **kwargs)
        needed = [each for each in self.install_requires if not BUILD_TOOLS.match(each)]
        self.install_requires = self.metadata.install_requires = needed


class CopyBundle(build_py):
    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, "reame/ffi/bundled")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(BUNDLE, target)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """ctypes needs no particular Python."""
        return "py3", "none", super().get_tag()[2]


if BUNDLE:
    setup(distclass=BundledDistribution, cmdclass={"build_py": CopyBundle, "bdist_wheel": WheelForAnyPython})
else:
    setup()
