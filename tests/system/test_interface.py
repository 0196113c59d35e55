"""What `system` promises, on whichever system this is."""

import ast
import ctypes
import mmap
import subprocess
import sys
import threading

import psutil
import pytest

from artefacts import WINDOWS, not_under_wine, on_windows
from orchestra._commands.conformance.files import find_cases
from orchestra._system import system
from orchestra._system.interface import HeldError
from support import ROOT

ASKING = {"sys.platform", "os.name"}
PARENT = """
import subprocess, sys
from orchestra._system import system
tie = system.new_tie(lasting_thread=False)
child = subprocess.Popen([sys.executable, "-c", sys.argv[1], tie.token], stdout=-1, **system.child_options)
tie.hold(child.pid)
child.stdout.readline()
print(flush=True)
input()
tie.kill()
input()
"""
CHILD = """
import subprocess, sys, time
from orchestra._system import system
system.join(sys.argv[1])
subprocess.Popen([sys.executable, "-c", "import time; print(flush=True); time.sleep(600)"], stdout=sys.stdout)
time.sleep(600)
"""


def test_only_one_package_asks_which_system_it_is_on():
    asking = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in (ROOT / "orchestra").rglob("*.py")
        if "_system" not in path.parts and any(name.encode() in path.read_bytes() for name in ASKING)
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and ast.unparse(node) in ASKING
    ]
    assert not asking


@pytest.mark.parametrize("cause", ["asked", "parent killed"])
def test_a_tie_ends_a_child_and_what_it_started(project, survivors, wait_for, cause):
    """Away from Windows this is the tie that macOS always uses."""
    command = [sys.executable, "-c", PARENT, CHILD]
    with subprocess.Popen(command, cwd=project.folder, stdin=-1, stdout=-1, bufsize=0) as parent:

        def tied():
            return [process for process in survivors() if PARENT not in process.cmdline()]

        parent.stdout.readline()
        assert len(tied()) >= 2
        if cause == "asked":
            parent.stdin.write(b"\n")
            wait_for(lambda: not tied(), 30)
        parent.kill()
    wait_for(lambda: not survivors(), 30)


def test_the_heap_shows_a_small_leak_while_another_thread_allocates():
    library = ctypes.CDLL("ucrtbase" if WINDOWS else None)
    library.malloc.restype, library.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    done = threading.Event()

    def allocate():
        while not done.is_set():
            bytearray(2000)

    threading.Thread(target=allocate, daemon=True).start()
    try:
        before = system.heap_bytes()
        blocks = [library.malloc(1024) for _ in range(2000)]
        grown = system.heap_bytes() - before
    finally:
        done.set()
    for block in blocks:
        library.free(block)
    assert grown == pytest.approx(2000 * 1024, rel=0.2)


@pytest.mark.skipif(sys.platform == "linux", reason="Linux does not shrink the resident size unasked")
def test_private_memory_shows_what_bypasses_the_heap():
    before = system.private_bytes(psutil.Process())
    if WINDOWS:
        allocate = ctypes.WinDLL("kernel32").VirtualAlloc
        allocate.restype = ctypes.c_void_p
        ctypes.memset(allocate(None, 2**25, 0x3000, 4), 1, 2**25)
    else:
        (block := mmap.mmap(-1, 2**25, mmap.MAP_PRIVATE)).write(b"\1" * 2**25)
        assert block.tell()
    assert system.private_bytes(psutil.Process()) - before > 2**24


@not_under_wine("handles")
def test_an_open_file_is_counted(tmp_path):
    before = system.descriptors(psutil.Process())
    with (tmp_path / "file").open("w"):
        assert system.descriptors(psutil.Process()) > before


@on_windows
def test_the_processor_has_its_brand_name():
    assert system.processor()
    assert "Family" not in system.processor()


@on_windows
def test_a_crash_is_named_and_given_in_hexadecimal():
    assert system.ending(0xC0000374) == "died of heap corruption (0xc0000374)"
    assert system.ending(0xC0001234) == "died of a fault (0xc0001234)"
    assert system.ending(3) == "exited with status 3"


@on_windows
def test_a_file_is_replaced_once_a_scanner_lets_go(tmp_path):
    (source := tmp_path / "source").write_bytes(b"new")
    (target := tmp_path / "target").write_bytes(b"old")
    with target.open("rb") as scanner:
        with pytest.raises(HeldError, match="another program"):
            system.replace(source, target, patience_s=0.1)
        threading.Timer(1.5, scanner.close).start()
        system.replace(source, target)
    assert target.read_bytes() == b"new"


@on_windows
@not_under_wine("links")
def test_a_junction_that_loops_is_not_followed(tmp_path):
    import _winapi

    (tmp_path / "case/test_data_set_0").mkdir(parents=True)
    _winapi.CreateJunction(str(tmp_path), str(tmp_path / "case/again"))
    assert [case.id for case in find_cases(tmp_path)[0]] == ["case"]
