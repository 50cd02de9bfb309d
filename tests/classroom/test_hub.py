"""The shipped JupyterHub configuration, on 127.0.0.1.

A test cannot add accounts to the machine. So it swaps two parts for JupyterHub's own stand-ins: a
shared password, and servers that run as this user, each with a home of its own.
"""

import json
import secrets
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from edutensor.course.sources import lessons
from tests.servers import is_listening

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PROXY = ROOT / "tools/javascript/node_modules/.bin/configurable-http-proxy"
STUDENTS = ["first", "second", "third"]
PASSWORD = secrets.token_hex(16)
WORK = """
import os, edutensor as et
x = et.full((256, 256), {number}.0, device="opencl", requires_grad=True)
(x @ x).tanh().sum().backward()
print((x @ x)[0, 0].item(), x.device, os.getcwd())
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


@pytest.fixture
def hub(tmp_path, opencl):
    public, inner, proxy = (f"http://127.0.0.1:{port}" for port in free_ports(3))
    (tmp_path / "jupyterhub_config.py").write_text(f"""
load_subconfig({str(ROOT / "examples/hub/jupyterhub_config.py")!r})
c.JupyterHub.bind_url, c.JupyterHub.hub_bind_url = {public!r}, {inner!r}
c.ConfigurableHTTPProxy.api_url = {proxy!r}
c.ConfigurableHTTPProxy.command = [{str(PROXY)!r}]
c.JupyterHub.authenticator_class = "shared-password"
c.SharedPasswordAuthenticator.user_password = {PASSWORD!r}
c.Authenticator.allowed_users = {set(STUDENTS)!r}
c.JupyterHub.spawner_class = "simple"
c.SimpleLocalProcessSpawner.home_dir_template = {str(tmp_path / "{username}")!r}
c.Spawner.args += ["--allow-root"]
""")
    log = tmp_path / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterhub"], cwd=tmp_path, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: is_listening(public) and "is now running" in log.read_text(), log)
        yield public, log
    finally:
        server.terminate()
        server.wait(60)


def signed_in(url, log, name):
    import requests

    session = requests.Session()
    session.trust_env = False
    session.get(f"{url}/hub/login")
    session.post(
        f"{url}/hub/login",
        {"username": name, "password": PASSWORD, "_xsrf": session.cookies["_xsrf"]},
    )
    wait_until(
        lambda: session.get(f"{url}/user/{name}/lab").url.endswith(f"{url}/user/{name}/lab"), log
    )
    session.headers["X-XSRFToken"] = session.cookies.get("_xsrf", path=f"/user/{name}/")
    return session


def printed_by(code, url, name, session):
    import websocket

    kernel = session.post(f"{url}/user/{name}/api/kernels").json()["id"]
    cookie = "; ".join(f"{x.name}={x.value}" for x in session.cookies if x.path == f"/user/{name}/")
    address = f"ws{url[4:]}/user/{name}/api/kernels/{kernel}/channels"
    header = {
        "msg_id": "1",
        "msg_type": "execute_request",
        "session": name,
        "username": name,
        "version": "5.3",
    }
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    with closing(
        websocket.create_connection(address, 180, cookie=cookie, http_no_proxy=["127.0.0.1"])
    ) as line:
        line.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
        while True:
            content = json.loads(line.recv())["content"]
            if content.get("name") == "stdout" or "evalue" in content:
                return content.get("text") or content["evalue"]


def test_students_sign_in_get_their_own_lessons_and_use_opencl_at_once(hub, tmp_path):
    url, log = hub
    (tmp_path / "first/course").mkdir(parents=True)
    (tmp_path / "first/course" / lessons()[0].filename).write_text("last week's work")
    with ThreadPoolExecutor(len(STUDENTS)) as pool:
        sessions = list(pool.map(lambda name: signed_in(url, log, name), STUDENTS))
        jobs = [
            pool.submit(printed_by, WORK.format(number=n), url, name, sessions[n])
            for n, name in enumerate(STUDENTS)
        ]
    for number, name in enumerate(STUDENTS):
        assert jobs[number].result().split() == [
            f"{256.0 * number**2}",
            "opencl:0",
            str(tmp_path / name),
        ]
        listed = sessions[number].get(f"{url}/user/{name}/api/contents").json()["content"]
        assert {x["name"] for x in listed} == {"projects", *(x.filename for x in lessons())}
    assert (tmp_path / "first/course" / lessons()[0].filename).read_text() == "last week's work"
    assert sessions[0].get(f"{url}/user/second/api/contents").status_code == 403
