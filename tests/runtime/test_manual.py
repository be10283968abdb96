"""The manual's commands and snippets work, and print what it shows.

A page's fenced blocks are taken in order, in a folder that holds only `examples`:

    python      is run; or saved, for a later command, if its first line is `# NAME.py`
    sh          is run
    console     each line after `$ ` is run, and prints the lines below it; `...` stands for any text
    c           is part of an example, or of a file that the commands wrote
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runtime_support import BUILD, PACKAGE_FOLDER, PROGRAM, ROOT, run

PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# Pages on how the compiler works and is measured. Their commands take minutes, or other projects' checkouts.
FOR_DEVELOPERS = {"architecture", "compatibility", "cpu", "gpu", "performance", "tensor-cores", "testing"}
SCRIPT_COMMAND = re.compile(r"python (?:-m tilec )?((?:bench|tests|tools)/\S+\.py)([^`#\n]*)")

RUN_ELSEWHERE = (
    "pip install .",  # test_launcher.py
    "make ",  # .ci/run
    "cmake ",  # test_installed_library.py
    "python -m tilec train.py",  # test_torch_compile.py
)


def squeezed(text):
    return "".join(text.split())


def shell(command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "TILEC_BACKEND"} | {
        "PATH": os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": PACKAGE_FOLDER,
        "TILEC_CACHE_DIR": str(folder / "cache"),
    }
    streams = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return subprocess.run(["sh", "-c", command], cwd=folder, env=environment, timeout=300, **streams)


def succeed(command, folder):
    done = shell(command, folder)
    assert done.returncode == 0, f"{command}\n{done.stdout}"


def take_python(block, folder, page):
    if named := re.match(r"# (\w+\.py)\n", block):
        (folder / named[1]).write_text(block)
        assert page.count(named[1]) > 1, f"no command uses {named[1]}"
    else:
        (folder / "snippet.py").write_text(block)
        succeed("python -m tilec snippet.py", folder)


def take_commands(block, folder, page):
    for command in block.replace("\\\n", "").splitlines():
        if not command.startswith(RUN_ELSEWHERE) and not SCRIPT_COMMAND.search(command):
            succeed(command, folder)


def take_session(block, folder, page):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", ""), re.M):
        if command.startswith("gdb") and not shutil.which("gdb"):
            continue
        printed = shell(command, folder).stdout
        pattern = ".*".join(re.escape(squeezed(part)) for part in shown.split("..."))
        assert re.fullmatch(pattern, squeezed(printed)), f"{command}\n{printed}"


def take_excerpt(block, folder, page):
    files = [path for path in [*folder.iterdir(), *ROOT.glob("examples/*/*")] if path.is_file()]
    assert any(squeezed(block) in squeezed(path.read_text(errors="replace")) for path in files), block


TAKERS = dict(python=take_python, sh=take_commands, console=take_session, c=take_excerpt)


@pytest.mark.outside
@pytest.mark.parametrize("name", [name for name in PAGES if name not in FOR_DEVELOPERS])
def test_page(name, tmp_path):
    page = PAGES[name]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    fence = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
    for language, block in fence.findall(page):
        TAKERS[language](block, tmp_path, page)
    assert "\n\n    " not in fence.sub("", page), "an indented block would go untested"


@pytest.mark.parametrize("command", ["run", "emit", "explain", "build", "layout"])
def test_examples_in_the_help(command, tmp_path):
    shutil.copy(ROOT / "examples/add.py", tmp_path)
    words = shlex.split("run add.py fp32[1000] fp32[1000] fp32[1] 0 --grid=0 --save x=x.npy --save y=y.npy")
    run(PROGRAM, *words, "--target=interp", cwd=tmp_path)
    take_commands(re.split(r"Examples?:\n", run(PROGRAM, command, "--help").decode())[1], tmp_path, "")


def test_every_script_and_option_that_a_page_names_exists():
    commands = [
        found for page in PAGES.values() for found in SCRIPT_COMMAND.findall(page.replace("\\\n", ""))
    ]
    assert len(commands) > 20
    for script, words in commands:
        assert (ROOT / script).exists()
        source = "".join(path.read_text() for path in (ROOT / script).parent.glob("*.py"))
        assert [option for option in re.findall(r" (--[\w-]+)", words) if option not in source] == [], script


def test_every_link_leads_to_a_file_and_a_heading():
    for name, page in PAGES.items():
        folder = ROOT if name == "README" else ROOT / "docs"
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page):
            assert (folder / path).exists(), (name, path)
            headings = re.findall(r"^#+ (.*)", PAGES.get(Path(path).stem, page), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], (name, path, anchor)


def test_every_environment_variable_is_listed():
    read = re.compile(r'setting\w*\((?:context,\s*)?"((?:TILEC|TRITON)_\w+)"')
    names = {name for path in (ROOT / "src").rglob("*.c") for name in read.findall(path.read_text())}
    assert len(names) > 10
    assert {name for name in names if f"`{name}" not in PAGES["runtime"]} == set()
