"""Installing, from wheels that the tests make."""

import contextlib
import io
import os
import subprocess
import sys
import sysconfig
import tempfile
import unittest
import zipfile
from pathlib import Path
from unittest import mock

from wharfie_build import install


class Installing(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.said = self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        self.enterContext(mock.patch.dict(os.environ, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(self.folder)))

    def wheel(self, name, tag, file):
        with zipfile.ZipFile(self.folder / f"{name}-1-{tag}.whl", "w") as wheel:
            wheel.writestr(file, "")
            wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", f"{file},,\n")

    def test_pure_builds_are_installed_once_and_a_native_one_is_refused(self):
        toolchain, packages = self.folder / "toolchain", self.folder / "packages"
        subprocess.run([sys.executable, "-m", "venv", toolchain / "venv"], check=True)
        (toolchain / "stamp").touch()
        this_machine = f"py3-none-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"
        self.wheel("both", "py3-none-any", "both.py")
        self.wheel("both", this_machine, "both.so")
        self.wheel("native", this_machine, "native/core.so")

        for _ in range(2):
            install.packages(packages, toolchain, ["both"])
        self.assertTrue((packages / "site/both.py").exists())
        self.assertEqual(self.said.getvalue(), "Installing both\n")
        with self.assertRaisesRegex(install.Problem, r"no pure build: `native` \(native/core.so\).*pyproject.toml"):
            install.packages(packages, toolchain, ["native"])

    def test_a_python_without_venv_is_told_what_to_install(self):
        with mock.patch.object(sys, "executable", "false"), self.assertRaisesRegex(install.Problem, "python3-venv"):
            install.toolchain(self.folder)
