"""What the runtime's tests share."""

import os
import subprocess
from pathlib import Path

import tilec

PACKAGE_FOLDER = str(Path(tilec.__file__).parent.parent)
ROOT = Path(__file__).parent.parent.parent
BUILD = Path(os.environ.get("TILEC_BUILD", ROOT / "build"))
PROGRAM = BUILD / "tilec"


def run(*command, **options):
    """Runs a command that must succeed, and gives its output."""
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=300, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout
