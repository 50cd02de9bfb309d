"""Starts Python in a bubblewrap sandbox, which sees the installed software and one submission.

The sandbox starts empty, and only what Python needs is mounted, read-only. So a file is hidden
unless this module names it, wherever the environment lies.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

_PACKAGE = Path(__file__).parents[2]
_SOFTWARE = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "pyvenv.cfg")
"""The parts of a prefix. It may also be a clone or a home folder, so it is not mounted whole."""
_SYSTEM = (
    "/usr/share",
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/OpenCL",
    "/sys/devices/system/cpu",
)
_WAYS_OUT = (
    "Mark on Linux with bubblewrap (`sudo apt install bubblewrap`), in a virtual machine if need "
    "be. Or pass --no-sandbox, with which students' code can do all that you can."
)


class Unconfined:
    """Starts Python in a scratch folder, with all the rights of the user."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock, self._is_closed = threading.Lock(), False

    def _command(self, given: Path) -> tuple[list[str], dict[str, str], str]:
        """What goes before Python, its environment, and the path at which it finds `given`."""
        return [], dict(os.environ), str(given)

    @contextmanager
    def python(self, code: str, given: Path) -> Iterator[subprocess.Popen[bytes]]:
        """Run code that finds a folder at `sys.argv[1]`, and end its processes afterwards."""
        launcher, environment, path = self._command(given)
        environment |= {
            "PYTHONPATH": os.pathsep.join(os.path.abspath(x) for x in sys.path),
            "MPLBACKEND": "agg",
            # The notebooks share the cores.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "POCL_MAX_PTHREAD_COUNT": "1",
        }
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            with self._lock:
                if self._is_closed:
                    raise InterruptedError("marking was stopped")
                process = subprocess.Popen(
                    [*launcher, sys.executable, "-P", "-c", code, path],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=scratch,
                    env=environment,
                    start_new_session=True,
                )
                self._running.add(process)
            with process:
                try:
                    yield process
                finally:
                    with self._lock:
                        self._running.remove(process)
                    kill(process)

    def close(self) -> None:
        """End what is running, and start nothing more."""
        with self._lock:
            self._is_closed = True
            for process in self._running:
                kill(process)


class Sandbox(Unconfined):
    """Starts Python with no network, no rights, and only `/tmp` to write in, which is in memory.

    The `private` paths stay hidden even if they lie among the software. Raises `OSError` if this
    machine has no working sandbox.
    """

    def __init__(self, private: Iterable[Path], scratch_bytes: int) -> None:
        super().__init__()
        if (program := shutil.which("bwrap")) is None:
            raise FileNotFoundError(f"there is no sandbox to run submissions in. {_WAYS_OUT}")
        can_limit = b"--size" in subprocess.run([program, "--help"], capture_output=True).stdout
        size = ["--size", str(scratch_bytes)] if can_limit else []  # from bubblewrap 0.7 on
        solutions = [*_PACKAGE.glob("projects/*/exercises"), *_PACKAGE.glob("course/lesson*.md")]
        self._launcher = [
            program,
            *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
            *("--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/dev/shm"),
            *(*size, "--tmpfs", "/tmp", "--dir", "/tmp/home", "--chdir", "/tmp"),
            *_mounts(_software(), [*private, Path.home(), *solutions]),
        ]
        with TemporaryDirectory() as empty, self.python("import edutensor", Path(empty)) as trial:
            said = trial.communicate()[0].decode(errors="replace").strip()
        if trial.returncode:
            raise OSError(f"the sandbox does not start here:\n{said}\n{_WAYS_OUT}")

    def _command(self, given: Path) -> tuple[list[str], dict[str, str], str]:
        last = ["--ro-bind", str(given), "/given", "--remount-ro", "/dev", "--remount-ro", "/"]
        environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": "/tmp/home",
            "USER": "student",
            "LANG": "C.UTF-8",
            "PIP_NO_INDEX": "1",  # or `%pip install` would spend its time on retries
        }
        return [*self._launcher, *last], environment, "/given"


def kill(process: subprocess.Popen[bytes]) -> None:
    """End a process and its group. The end of bubblewrap is the end of all in its sandbox."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        elif process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def _software() -> set[Path]:
    """The system's programs and libraries, Python's, edutensor and its plugins."""
    paths = {_PACKAGE, *map(Path, _SYSTEM)}
    for prefix in map(Path, ("/", "/usr", "/usr/local", sys.base_prefix, sys.prefix)):
        is_conda = (prefix / "conda-meta").is_dir()  # its drivers also use `etc` and `share`
        paths |= {prefix} if is_conda else {prefix / part for part in _SOFTWARE}
    # Packages are installed in these. An editable install puts its whole clone on the path too.
    paths |= {Path(x).absolute() for x in sys.path if any(Path(x).glob("*.dist-info"))}
    for entry in entry_points(group="edutensor.devices"):
        if (spec := find_spec(entry.module.partition(".")[0])) and spec.origin:
            paths |= set(map(Path, spec.submodule_search_locations or [spec.origin]))
    return {spelling for path in paths if path.exists() for spelling in (path, path.resolve())}


def _mounts(visible: set[Path], private: Iterable[Path]) -> list[str]:
    """The options that mount the visible paths, and cover each private one that lies in them."""
    mounts = [(path, ["--ro-bind", str(path), str(path)]) for path in visible]
    read_only = []
    for secret in (path.resolve() for path in private if path.exists()):
        for path in visible:
            if secret.is_relative_to(path.resolve()):
                place = path / secret.relative_to(path.resolve())
                cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", os.devnull]
                mounts.append((place, [*cover, str(place)]))
                read_only += ["--remount-ro", str(place)]
    mounts.sort(key=lambda mount: mount[0])  # a folder before what lies in it
    return [option for _, options in mounts for option in options] + read_only
