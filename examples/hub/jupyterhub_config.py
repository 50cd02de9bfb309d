"""A JupyterHub for one class on one Linux machine. docs/class-server.md has the steps.

Students sign in with their accounts on the machine, and each server runs as its student.
"""

import os
import sysconfig

c = get_config()  # noqa: F821 - JupyterHub provides this
scripts = sysconfig.get_path("scripts")

# Passwords cross the network, so only a proxy on this machine, which adds TLS, may reach the hub.
c.JupyterHub.bind_url = "http://127.0.0.1:8000"
c.PAMAuthenticator.allowed_groups = {"students"}

# As the student, add the lessons and projects that their folder lacks, and then start the server.
c.Spawner.cmd = [
    "sh",
    "-c",
    "edutensor lessons ~/course; edutensor projects ~/course/projects; "
    'exec jupyterhub-singleuser "$@"',
    "sh",
]
c.Spawner.notebook_dir = "~/course"
c.Spawner.default_url = "/lab"
c.Spawner.http_timeout = 120  # a whole class signs in at once

# Left alone, numpy and PoCL would each start a thread for every core, for every student.
c.Spawner.environment = {
    "PATH": os.pathsep.join([scripts, *os.get_exec_path()]),
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POCL_MAX_PTHREAD_COUNT": "2",
}
c.Spawner.args = ["--MappingKernelManager.cull_idle_timeout=7200"]  # idle kernels hold memory
