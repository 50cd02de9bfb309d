"""A built site behind a plain file server on 127.0.0.1, under a sub-path."""

import copy
import json
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from tests.browser.lab import PROJECTOR

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}
PANEL = "jupyterapp.shell.currentWidget"


class Host(SimpleHTTPRequestHandler):
    """It notes the sizes of what it served. `faults` has a wrong type or a status for a suffix."""

    def __init__(self, *args, served, faults, **options):
        self.served, self.faults = served, faults
        super().__init__(*args, **options)

    def fault(self):
        return next((x for end, x in self.faults.items() if self.path.endswith(end)), None)

    def guess_type(self, path):
        return self.fault() or super().guess_type(path)

    def send_head(self):
        return (
            self.send_error(self.fault()) if isinstance(self.fault(), int) else super().send_head()
        )

    def log_message(self, *args):
        if self.command == "GET" and (path := Path(self.translate_path(self.path))).is_file():
            self.served[path] = path.stat().st_size


class Visit:
    """One student's browser, with a real cache. It notes any request to elsewhere."""

    def __init__(self, context, url, served, faults):
        self.context, self.url, self.served, self.faults = context, url, served, faults
        self.outside = []
        context.on("request", self._note)
        context.set_default_timeout(90_000)
        self.page = context.new_page()

    def _note(self, request):
        if not request.url.startswith((urljoin(self.url, "/"), "blob:", "data:")):
            self.outside.append(request.url)

    def other_tab(self):
        tab = copy.copy(self)
        tab.page = self.context.new_page()
        return tab

    def open_lesson(self, number):
        self.page.goto(self.url)
        self.page.locator("li a").nth(number - 1).click()
        self.wait_for_the_text()

    def wait_for_the_text(self):
        self.page.locator("#course-download").wait_for()
        self.page.locator(".jp-Cell").first.wait_for()

    def reload(self):
        self.page.reload()
        self.wait_for_the_text()

    def wait_for_the_kernel(self, status="idle"):
        self.page.wait_for_function(f"{PANEL}.sessionContext.kernelDisplayStatus === '{status}'")

    def write(self, sources):
        self.page.evaluate(
            """sources => sources.forEach((text, n) =>
                jupyterapp.shell.currentWidget.model.cells.get(n).sharedModel.setSource(text))""",
            sources,
        )

    def insert(self, index, source):
        cell = {"cell_type": "code", "source": source}
        self.page.evaluate(f"x => void {PANEL}.model.sharedModel.insertCell({index}, x)", cell)

    def replace_cells(self, sources):
        self.page.evaluate(
            """sources => { const notebook = jupyterapp.shell.currentWidget.model.sharedModel
                notebook.insertCells(0, sources.map(source => ({cell_type: "code", source})))
                notebook.deleteCellRange(sources.length, notebook.cells.length) }""",
            sources,
        )

    def run(self, index):
        self.page.evaluate(
            """index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index;
                jupyterapp.commands.execute('notebook:run-cell').catch(() => {}) }""",
            index,
        )

    def run_all(self):
        """It returns the cells once the last has run, or one has raised."""
        self.page.evaluate(
            """() => { window.done = false; jupyterapp.commands.execute('notebook:run-all-cells')
                .catch(() => {}).then(() => window.done = true) }"""
        )
        self.page.wait_for_function("window.done", timeout=600_000)
        return self.cells()

    def cells(self):
        return self.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")

    def sources(self):
        return ["".join(cell["source"]) for cell in self.cells()]

    def controls(self):
        """What a student must be able to reach in a lesson."""
        links = [self.page.get_by_role("link", name=x) for x in ("Lessons", "Next")]
        buttons = ("Download", "Run this cell", "Interrupt the kernel")
        return links + [self.page.get_by_role("button", name=x) for x in buttons]

    def download(self):
        with self.page.expect_download() as download:
            self.page.locator("#course-download").click()
        return json.loads(download.value.path().read_bytes())

    def forget_the_cache(self):
        self.context.new_cdp_session(self.page).send("Network.clearBrowserCache")

    def stored(self, adding=()):
        """The files in the browser's storage, by name. Students' work depends on where they are."""
        return self.page.evaluate(
            """async ([name, adding]) => {
                const done = request => new Promise(give => request.onsuccess = give)
                    .then(() => request.result)
                const base = await done(indexedDB.open(name))
                const store = base.transaction("files", "readwrite").objectStore("files")
                adding.forEach(file => store.put(file, file.path))
                const files = await done(store.getAll())
                base.close()
                return Object.fromEntries(files.map(x => [x.path, JSON.stringify(x.content)]))
            }""",
            [f"JupyterLite Storage - {urlsplit(self.url).path}lite/", list(adding)],
        )

    def wait_until_stored(self, name, words):
        deadline = time.monotonic() + 30
        while words not in self.stored().get(name, ""):
            assert time.monotonic() < deadline, f"{name} was not stored with {words!r}"
            time.sleep(0.1)


@contextmanager
def visit(browser, site, **options):
    served, faults = {}, {}
    host = partial(Host, directory=site.parent, served=served, faults=faults)
    with ThreadingHTTPServer(("127.0.0.1", 0), host) as server:
        server.handle_error = lambda *args: None  # a reload cuts downloads off
        threading.Thread(target=server.serve_forever).start()
        root = f"http://127.0.0.1:{server.server_port}"
        # As its own proxy, the server also gets what was meant for other hosts, and has none of it.
        proxy = {"server": root, "bypass": "127.0.0.1"}
        context = browser.new_context(proxy=proxy, **{"viewport": PROJECTOR} | options)
        try:
            yield Visit(context, f"{root}/{site.name}/", served, faults)
        finally:
            context.close()
            server.shutdown()
