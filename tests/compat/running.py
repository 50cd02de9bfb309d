import subprocess
import sys


def python(*args, cwd=None):
    return subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, cwd=cwd
    )


def run(*args, cwd=None):
    return python("-m", "edutensor.cli", "run", *args, cwd=cwd)


def printed(done):
    assert done.returncode == 0, done.stderr
    return done.stdout
