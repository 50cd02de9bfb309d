"""A JupyterHub for one class on one Linux machine. docs/class-server.md has the steps.

Students sign in with their accounts on the machine, and each server runs as its student.
"""

import os
import sysconfig

from edutensor.course.handouts import LAB_EXTENSIONS

c = get_config()  # noqa: F821 - JupyterHub provides this

# Passwords cross the network, so only a proxy on this machine, which adds TLS, may reach the hub.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
c.PAMAuthenticator.allowed_groups = {"students"}
c.PAMAuthenticator.pam_normalize_username = True  # or the account S123456 would become s123456

# This runs as the student, at each start of their server.
START = """
set -e

# The home folder holds a student's code too, in IPython's history and in the trash.
umask 077
chmod go= ~ || true
mkdir -p ~/course
chmod go= ~/course

# Kernels' sockets go here: a socket's path may have 107 bytes, which a long home folder exceeds.
# The lock tells systemd's cleaning of /tmp that the folder is in use.
JUPYTER_RUNTIME_DIR=$(mktemp -d /tmp/jupyter-XXXXXXXX)
exec 9<"$JUPYTER_RUNTIME_DIR"
flock 9

# JupyterLab's debugger listens on a TCP port, whatever the kernel's transport is.
mkdir "$JUPYTER_RUNTIME_DIR/labconfig"
echo '{"disabledExtensions": {"@jupyterlab/debugger-extension": true}}' \\
    >"$JUPYTER_RUNTIME_DIR/labconfig/page_config.json"
export JUPYTER_RUNTIME_DIR JUPYTER_CONFIG_PATH="$JUPYTER_RUNTIME_DIR"

# These add the files that the folder lacks. On a full disk the server must start all the same.
edutensor lessons ~/course || true
edutensor projects ~/course/projects || true
exec jupyterhub-singleuser "$@"
"""
c.Spawner.cmd = ["sh", "-c", START, "sh"]
c.Spawner.notebook_dir = "~/course"
c.Spawner.default_url = "/lab"
c.Spawner.http_timeout = 120  # a whole class signs in at once
c.Spawner.args = [
    "--KernelManager.transport=ipc",  # on TCP, every local user can read a kernel's code and output
    "--MappingKernelManager.cull_idle_timeout=7200",  # idle kernels hold memory
    "--MappingKernelManager.cull_connected=True",  # also those of a tab that was left open
    f"--LabApp.extra_labextensions_path={LAB_EXTENSIONS}",  # edits .cl files as C
]

# Students get the hub's own choice of drivers and devices, but never its cache folders.
DRIVERS = ("OCL_", "OPENCL_", "POCL_", "RUSTICL_", "CUDA_", "ROCR_", "GPU_", "VK_", "WGPU_")
c.Spawner.environment = {
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
    # Left alone, numpy and PoCL would each start a thread for every core, for every student.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POCL_MAX_PTHREAD_COUNT": "2",
} | {
    name: value
    for name, value in os.environ.items()
    if name.startswith((*DRIVERS, "EDUTENSOR_")) and "CACHE" not in name
}
