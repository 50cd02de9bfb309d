"""The cache of built programs: where it is, and that processes and users can share its place."""

import os
import signal

import pytest
from filelock import FileLock, Timeout

from edutensor_opencl import cache
from tests.opencl.processes import ADDS, finish, need_pocl, output_of, start

NEVER_ENDS_A_BUILD = """
    import time, pyopencl as cl, edutensor as et, edutensor_opencl
    def pause(word):
        print(word, flush=True)
        while True:
            time.sleep(0.01)
    cl.Program.build = lambda *_, **__: pause("building")
    context = edutensor_opencl.device_handles(et.device("opencl")).context
"""


@pytest.fixture
def place(tmp_path_factory, monkeypatch):
    """This file's own cache, for the processes that a test starts and a fresh `cache_folder`."""
    folder = tmp_path_factory.getbasetemp() / "opencl-cache"
    monkeypatch.setenv("POCL_CACHE_DIR", str(folder))
    return folder


def is_held(lock):
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


@pytest.mark.skipif(os.name != "posix", reason="this sends signals")
@pytest.mark.parametrize(
    "work",
    [
        'et.ones(2, device="opencl")',
        'edutensor_opencl.build_program(context, "kernel void f() {}")',
    ],
    ids=["ours", "a student's"],
)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=["interrupt", "kill"])
def test_a_build_keeps_other_processes_out_until_it_ends_however_it_ends(work, ending, place):
    script = f"""{NEVER_ENDS_A_BUILD}
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
    try:
        {work}
    except KeyboardInterrupt as error:
        kept = error  # as a notebook keeps the traceback, and with it the frames
        pause("interrupted")
    """
    with start(script) as student:
        try:
            assert student.stdout.readline() == "building\n"
            (lock,) = filter(is_held, place.glob("*/locks/*"))
            student.send_signal(ending)
            if ending == signal.SIGINT:
                assert student.stdout.readline() == "interrupted\n"
            else:
                student.wait()
            assert not is_held(lock)
        finally:
            student.kill()


def test_texts_that_take_no_turns_with_each_other_never_meet_in_the_drivers_cache(place):
    need_pocl()
    script = """
    import edutensor as et
    from edutensor_opencl import build_program, cache, device_handles
    context = device_handles(et.device("opencl")).context
    before = set(cache.cache_folder().rglob("program.bc"))
    for comment in ("mine", "yours", "mine"):
        build_program(context, "kernel void f() {} //" + comment)
    print(len(set(cache.cache_folder().rglob("program.bc")) - before))
    """
    assert output_of(script) == "2"


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="the system has no user numbers")
def test_each_user_has_a_private_folder_since_pocl_lets_nobody_else_read_its_files(
    place, monkeypatch
):
    for user in (1001, 1002):
        monkeypatch.setattr(os, "getuid", lambda user=user: user)
        folder = cache.cache_folder.__wrapped__()
        assert folder == place / f"edutensor-opencl-{user}"
        assert folder.stat().st_mode & 0o777 == 0o700


def test_a_relative_cache_folder_stays_where_it_was_when_the_notebook_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POCL_CACHE_DIR", "cache")
    assert cache.cache_folder.__wrapped__().parent == tmp_path / "cache"


def test_an_unwritable_cache_folder_costs_only_the_caching(tmp_path):
    # Nobody, not even root, can make a folder inside a file.
    (tmp_path / "file").touch()
    (temporary := tmp_path / "temporary").mkdir()
    nowhere = str(tmp_path / "file" / "cache")
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "POCL_CACHE_DIR"), nowhere)
    script = ADDS + "    import os; print(os.environ['XDG_CACHE_HOME'])"
    assert output_of(script, TMPDIR=str(temporary), **folders) == f"[2.0, 4.0]\n{nowhere}"
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_a_class_can_start_at_once_on_one_empty_cache(tmp_path):
    students = [start(ADDS, XDG_CACHE_HOME=str(tmp_path)) for _ in range(3)]
    assert [finish(student) for student in students] == ["[2.0, 4.0]"] * 3
