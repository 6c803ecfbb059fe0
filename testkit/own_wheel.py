"""Building the project's own wheel, and running what it installs."""

import subprocess
import sys

from uv import find_uv_bin

from testkit.paths import ROOT


def run(*argv, **settings):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def build_wheel(folder):
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))
