"""The shipped JupyterHub configuration, on 127.0.0.1.

A test cannot add accounts to the machine. So the hub gets a list of accounts and a password of the
test's own, and the servers run as this user, each with a home of its own.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from edutensor.course.sources import lessons
from tests.servers import is_listening

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PROXY = ROOT / "tools/javascript/node_modules/.bin/configurable-http-proxy"
STUDENTS = ["S123456", "s123456", "ada.lovelace@maths.example.org"]
PASSWORD = secrets.token_hex(16)
IDLE_SECONDS = 8
STAND_INS = """
import grp, os, pwd, pamela
from jupyterhub.spawner import LocalProcessSpawner

accounts = [
    pwd.struct_passwd((name, "x", uid, 5000, "", f"{os.getcwd()}/{name}", "/bin/sh"))
    for uid, name in enumerate(STUDENTS, 5000)
]
pwd.getpwnam = {x.pw_name: x for x in accounts}.__getitem__
pwd.getpwuid = {x.pw_uid: x for x in [*accounts, pwd.getpwuid(os.getuid())]}.__getitem__
grp.getgrnam = {"students": grp.struct_group(("students", "x", 5000, []))}.__getitem__
pamela.check_account = lambda *args, **options: None
LocalProcessSpawner.make_preexec_fn = lambda self, name: None

def authenticate(name, password, **options):
    if password != PASSWORD:
        raise pamela.PAMError()

pamela.authenticate = authenticate
"""
WORK = """
import os, edutensor as et
x = et.full((256, 256), {number}.0, device="opencl", requires_grad=True)
(x @ x).tanh().sum().backward()
print((x @ x)[0, 0].item(), x.device, os.environ["USER"])
"""


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def wait_until(is_ready, log):
    deadline = time.monotonic() + 180
    while not is_ready():
        assert time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.3)


class Student:
    def __init__(self, url, log, name):
        import requests

        self.name, self.home, self.url = name, log.with_name(name), f"{url}/user/{name}"
        self.session = session = requests.Session()
        session.trust_env = False
        session.get(f"{url}/hub/login")
        form = {"username": name, "password": PASSWORD, "_xsrf": session.cookies["_xsrf"]}
        session.post(f"{url}/hub/login", form).raise_for_status()
        wait_until(lambda: self.get("lab").url == f"{self.url}/lab", log)
        self.cookies = {x.name: x.value for x in session.cookies if x.path == f"/user/{name}/"}
        session.headers["X-XSRFToken"] = self.cookies["_xsrf"]

    def get(self, path):
        return self.session.get(f"{self.url}/{path}")

    @contextmanager
    def tab(self):
        """A connection to a new kernel, as a function that returns what some code prints."""
        import websocket

        def printed_by(code):
            header = {"msg_id": secrets.token_hex(), "msg_type": "execute_request"}
            header |= {"session": kernel, "username": self.name, "version": "5.3"}
            request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
            line.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
            while True:
                content = json.loads(line.recv())["content"]
                if content.get("name") == "stdout" or "evalue" in content:
                    return content.get("text") or content["evalue"]

        kernel = self.session.post(f"{self.url}/api/kernels").json()["id"]
        line = websocket.create_connection(
            f"ws{self.url[4:]}/api/kernels/{kernel}/channels",
            180,
            cookie="; ".join(map("=".join, self.cookies.items())),
            http_no_proxy=["127.0.0.1"],
        )
        with closing(line):
            yield printed_by

    def run(self, code):
        with self.tab() as printed_by:
            return printed_by(code)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Three students who sign in at once. The first has a folder that everyone could read."""
    folder = tmp_path_factory.mktemp("hub")
    for name in STUDENTS:
        (folder / name).mkdir(0o755)
    (folder / STUDENTS[0] / "course").mkdir(0o755)
    (folder / STUDENTS[0] / "course" / lessons()[0].filename).write_text("last week's work")
    public, inner, proxy = (f"http://127.0.0.1:{port}" for port in free_ports(3))
    (folder / "jupyterhub_config.py").write_text(f"""
STUDENTS, PASSWORD = {STUDENTS!r}, {PASSWORD!r}
{STAND_INS}
load_subconfig({str(ROOT / "examples/hub/jupyterhub_config.py")!r})
c.JupyterHub.bind_url, c.JupyterHub.hub_bind_url = {public!r}, {inner!r}
c.ConfigurableHTTPProxy.api_url = {proxy!r}
c.ConfigurableHTTPProxy.command = [{str(PROXY)!r}]
c.Spawner.args += ["--allow-root", "--MappingKernelManager.cull_interval=1"]

def hurry(spawner):
    if spawner.user.name == STUDENTS[2]:
        spawner.args = [x.replace("=7200", "={IDLE_SECONDS}") for x in spawner.args]

c.Spawner.pre_spawn_hook = hurry
""")
    pips_driver = Path(sysconfig.get_path("platlib"), "pyopencl/.libs")
    ours = {"OCL_ICD_VENDORS": os.environ.get("OCL_ICD_VENDORS", str(pips_driver))}
    ours |= {"CUDA_VISIBLE_DEVICES": "1", "POCL_CACHE_DIR": str(folder), "STAFF_TOKEN": "secret"}
    log = folder / "log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "jupyterhub"]
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | ours, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: is_listening(public) and "is now running" in log.read_text(), log)
        with ThreadPoolExecutor() as pool:
            students = list(pool.map(lambda name: Student(public, log, name), STUDENTS))
        yield SimpleNamespace(students=students, log=log, environment=ours)
    finally:
        server.terminate()
        server.wait(60)


def test_each_student_gets_their_own_lessons_whatever_their_account_is_called(hub):
    first, second, _ = hub.students
    for student in hub.students:
        listed = student.get("api/contents").json()["content"]
        assert {x["name"] for x in listed} == {"projects", *(x.filename for x in lessons())}
    assert (first.home / "course" / lessons()[0].filename).read_text() == "last week's work"
    assert first.session.get(f"{second.url}/api/contents").status_code == 403


def test_the_extension_for_kernel_files_is_served(hub):
    student = hub.students[0]
    assert '"name": "edutensor-opencl-c"' in student.get("lab").text
    assert student.get("lab/extensions/edutensor-opencl-c/static/remoteEntry.js").ok


def test_students_use_opencl_at_once(hub, opencl):
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(hub.students[n].run, WORK.format(number=n + 1)) for n in range(2)]
    for n, job in enumerate(jobs):
        assert job.result().split() == [f"{256.0 * (n + 1) ** 2}", "opencl:0", STUDENTS[n]]


def test_files_and_kernels_are_closed_to_other_accounts(hub):
    first, second, _ = hub.students
    asking = "import ipykernel, json; print(json.dumps(ipykernel.get_connection_info(unpack=True)"
    kernel = json.loads(first.run(f"{asking}, default=str))"))
    assert kernel["transport"] == "ipc"
    output = Path(f"{kernel['ip']}-{kernel['iopub_port']}")
    assert output.is_socket()
    private = [output.parent, first.home, first.home / "course", *second.home.glob("course/*")]
    assert [path for path in private if path.stat().st_mode & 0o077] == []
    assert '"disabledExtensions": ["@jupyterlab/debugger-extension"]' in first.get("lab").text


def test_the_hubs_choice_of_drivers_reaches_students_and_nothing_else_does(hub):
    theirs = json.loads(hub.students[0].run("import os, json; print(json.dumps({**os.environ}))"))
    shared = {name for name, value in hub.environment.items() if theirs.get(name) == value}
    assert shared == {"OCL_ICD_VENDORS", "CUDA_VISIBLE_DEVICES"}


def test_an_idle_kernel_is_stopped_though_its_tab_is_open(hub):
    student = hub.students[2]
    with student.tab() as printed_by:
        assert printed_by("print(1)") == "1\n"
        wait_until(lambda: student.get("api/kernels").json() == [], hub.log)
    assert "with 1 connections due to" in hub.log.read_text()
