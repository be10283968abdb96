"""`python -m tilec`, `tilec.install()`, the examples, and an installed copy of the package."""

import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tilec

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.outside


def run(*command, path=(Path(tilec.__file__).parents[1],), **options):
    """Runs in an environment where nothing has installed the alias yet."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)


def output_of(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_script_gets_its_arguments_status_and_children(tmp_path):
    script = tmp_path / "main.py"
    script.write_text(
        "import subprocess, sys\n"
        "child = 'import importlib.metadata as m, triton; print(m.version(\"triton\"), triton.jit.__module__)'\n"
        "subprocess.run([sys.executable, '-c', child])\n"
        "print(__name__, sys.argv[1:], sys.flags.optimize)\n"
        "sys.exit(3)\n"
    )
    done = run(sys.executable, "-O", "-m", "tilec", script, "-m", "two words")
    assert (done.returncode, done.stdout) == (3, "3.6.0 tilec.runtime.jit\n__main__ ['-m', 'two words'] 1\n")


def test_import_brings_nothing_heavy_and_no_alias():
    code = "import sys, tilec.language; print({'triton', 'numpy', 'torch', 'inspect'} & set(sys.modules))"
    assert output_of(sys.executable, "-S", "-c", code) == "set()\n"


def test_install_refuses_to_replace_an_imported_triton(tmp_path):
    (tmp_path / "triton.py").touch()
    done = run(sys.executable, "-c", "import triton, tilec; tilec.install()", cwd=tmp_path)
    assert "call tilec.install() before anything imports triton" in done.stderr


def test_aliased_modules_are_the_real_ones_and_have_specs():
    import triton.language.extra.cuda.libdevice
    import triton.runtime.driver
    from triton.runtime.driver import driver

    assert triton.language is tilec.language and triton.runtime.driver is driver
    assert (triton.__version__, tilec.__version__) == ("3.6.0", "0.1.0")
    assert importlib.util.find_spec("triton.tools.experimental_descriptor") is None
    for name in ("triton.language.extra.cuda.libdevice", "triton.language.libdevice"):
        spec = importlib.util.find_spec(name)
        spec.loader.exec_module(second := importlib.util.module_from_spec(spec))
        assert second.tanh is tilec.language.extra.libdevice.tanh and second is not sys.modules.get(name)


@pytest.mark.parametrize("example", ["add", "sparse_row_sum", "column_sum", "group_tables"])
def test_example(example):
    assert ": right, " in output_of(sys.executable, "-m", "tilec", ROOT / "examples" / f"{example}.py")


def test_readme_example_runs_from_a_wheel(tmp_path):
    """Builds the source distribution, then a wheel from that, as pip does."""
    pytest.importorskip("scikit_build_core")
    import numpy

    build_sdist = f"from scikit_build_core import build; print(build.build_sdist({str(tmp_path)!r}))"
    sdist = tmp_path / output_of(sys.executable, "-c", build_sdist, cwd=ROOT).split()[-1]
    quick = "cmake.build-type=None"  # optimising would take a minute, and the other tests cover that build
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    output_of(
        *pip,
        "wheel",
        "--no-build-isolation",
        "--no-index",
        "--no-cache-dir",
        "--config-settings",
        quick,
        "-w",
        tmp_path,
        sdist,
        path=(),
    )
    (wheel,) = tmp_path.glob("tilec-*-cp310-abi3-*.whl")
    assert "tilec/include/tilec.h" in zipfile.ZipFile(wheel).namelist()

    output_of(sys.executable, "-m", "venv", "--without-pip", tmp_path / "fresh")
    python = tmp_path / "fresh" / "bin" / "python"
    output_of(*pip, "--python", python, "install", "--no-index", wheel, path=())
    (only_numpy := tmp_path / "only_numpy").mkdir()
    for folder in Path(numpy.__file__).parents[1].glob("numpy*"):
        (only_numpy / folder.name).symlink_to(folder)

    example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "softmax.py").write_text(example)
    assert output_of(python, "-m", "tilec", "softmax.py", cwd=tmp_path, path=[only_numpy]) == "True\n"
    version = "import importlib.metadata; print(importlib.metadata.version('triton'))"
    assert output_of(python, "-m", "tilec", "-c", version, cwd=tmp_path, path=()) == "3.6.0\n"
    assert tilec.__version__ in output_of(python.with_name("tilec"), "--version")
