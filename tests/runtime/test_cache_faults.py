"""Whatever happens to the cache or the C compiler, a run is right or says why not, and the next one works."""

import os
import resource
import shutil
import signal
import subprocess
import time

import pytest
from runtime_support import PROGRAM

SOURCE = """import triton
import triton.language as tl

@triton.jit
def count(out, STEP: tl.constexpr):
    tl.store(out + tl.arange(0, 4), tl.arange(0, 4) * STEP + 100)
"""


class Machine:
    """A kernel, a cache, and a C compiler that logs each start."""

    def __init__(self, folder):
        self.folder, self.cache, self.log = folder, folder / "a cache's folder", folder / "log"
        (folder / "count.py").write_text(SOURCE)
        (folder / "tmp").mkdir()
        self.log.touch()
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("TILEC_")
        }
        self.environment |= {"TILEC_CACHE_DIR": str(self.cache), "TMPDIR": str(folder / "tmp")}
        self.set_compiler(f'exec {shutil.which("cc")} "$@"')

    def set_compiler(self, script):
        path = self.folder / "compiler"
        path.write_text(f'#!/bin/sh\necho >> "{self.log}"\n{script}\n')
        path.chmod(0o700)
        self.environment["TILEC_CC"] = str(path)

    def start(self, *words, **options):
        words = words or ("run", "count.py", "int32[4]", "STEP=7", "--grid", "1")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([PROGRAM, *words], cwd=self.folder, env=self.environment, **pipes, **options)

    def warnings(self, process=None):
        """Those of a run that gave the right result."""
        output, errors = (process or self.start()).communicate(timeout=120)
        assert "100 107 114 121" in " ".join(output.replace(",", " ").split()), errors
        return errors

    def failure(self, **options):
        process = self.start(**options)
        output, errors = process.communicate(timeout=120)
        assert (process.returncode, output) == (3, ""), errors
        return errors

    def compilations(self):
        return len(self.log.read_text())

    def entries(self):
        return sorted(self.cache.glob("*/*.so"))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_second_process_compiles_nothing_and_nothing_is_left_about(machine):
    assert machine.warnings() == machine.warnings() == ""
    assert machine.compilations() == 1
    assert list((machine.folder / "tmp").iterdir()) == []
    assert all(path.stat().st_mode & 0o077 == 0 for path in machine.cache.rglob("*"))


def flip_a_bit(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


def test_a_damaged_entry_is_replaced(machine):
    machine.warnings()
    [entry] = machine.entries()
    good = entry.read_bytes()
    damages = [b"", good[: len(good) // 2], good[:-1], good + b"\0"]
    damages += [flip_a_bit(good, at) for at in (100, -100, -30, -3)]
    for count, damaged in enumerate(damages, 2):
        entry.write_bytes(damaged)
        assert machine.warnings() == ""
        assert machine.compilations() == count
    shutil.rmtree(machine.cache)
    assert machine.warnings() == ""


def test_an_entry_under_the_wrong_name_is_not_used(machine):
    machine.start("run", "count.py", "int32[4]", "STEP=9", "--grid", "1").communicate()
    [other] = machine.entries()
    machine.warnings()
    [own] = set(machine.entries()) - {other}
    other.replace(own)
    assert machine.warnings() == ""


def test_what_another_user_could_have_written_is_not_loaded(machine):
    machine.warnings()
    [entry] = machine.entries()
    entry.chmod(0o666)
    assert (machine.warnings(), machine.compilations()) == ("", 2)
    entry.parent.chmod(0o777)
    assert "another user could write there" in machine.warnings()
    assert machine.compilations() == 3


def test_a_cache_that_cannot_be_made_costs_one_warning(machine):
    machine.cache.touch()
    warnings = machine.warnings()
    assert warnings.count("warning") == 1 and "TILEC_CACHE_DIR" in warnings


def limit_files_to(size):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    return limit


def test_a_full_disk(machine):
    assert "cannot write the kernel's C source" in machine.failure(preexec_fn=limit_files_to(10))
    assert machine.warnings() == ""
    [entry] = machine.entries()
    too_little = limit_files_to(entry.stat().st_size - 1)
    entry.unlink()
    assert "cannot keep compiled kernels" in machine.warnings(machine.start(preexec_fn=too_little))
    assert list(machine.cache.glob("*/*.so*")) == []


def test_a_writer_that_is_killed_leaves_no_entry(machine):
    machine.warnings()
    [entry] = machine.entries()
    size = entry.stat().st_size - 1
    entry.unlink()

    def die_while_writing():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    process = machine.start(preexec_fn=die_while_writing)
    process.communicate()
    assert (process.returncode, machine.entries()) == (-signal.SIGXFSZ, [])
    assert machine.warnings() == ""


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("kill -KILL $$", "stopped by signal 9"),
        ("echo 'no space left' >&2; exit 4", "failed with status 4"),
        ("true", "cannot load what the C compiler"),
    ],
)
def test_a_broken_compiler_is_named(machine, script, words):
    machine.set_compiler(script)
    errors = machine.failure()
    assert words in errors and machine.environment["TILEC_CC"] in errors
    del machine.environment["TILEC_CC"]
    assert machine.warnings() == ""


def test_with_no_compiler_the_interpreter_runs(machine):
    del machine.environment["TILEC_CC"]
    machine.environment["PATH"] = str(machine.folder / "tmp")
    warnings = machine.warnings()
    assert warnings.count("warning") == 1 and "Install gcc or clang" in warnings


def test_sixteen_processes_share_a_cold_cache(machine):
    assert [machine.warnings(process) for process in [machine.start() for _ in range(16)]] == [""] * 16
    assert len(list(machine.cache.glob("*/*.so*"))) == 1


def test_the_oldest_entries_go_when_the_cache_is_full(machine):
    machine.warnings()
    [entry] = machine.entries()
    stranger = entry.with_name("notes.txt")
    stranger.write_text("not tilec's")
    old = [entry.with_name(f"{age:016x}.so") for age in range(1, 11)]
    for age, path in enumerate(old, 1):
        path.write_bytes(bytes(200_000))
        os.utime(path, (time.time() - 1000 * age,) * 2)
    machine.environment["TILEC_CACHE_MIB"] = "1"
    for step in range(10, 15):
        machine.start("run", "count.py", "int32[4]", f"STEP={step}", "--grid", "1").communicate()
    assert sum(path.stat().st_size for path in machine.entries()) <= 1 << 20
    assert entry.exists() and old[0].exists() and not old[-1].exists()

    assert "compiled kernels: 0" in machine.start("cache", "--clear").communicate()[0]
    assert machine.entries() == [] and stranger.exists()
