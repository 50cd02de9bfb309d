"""A built site behind a plain file server on 127.0.0.1, under a sub-path."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.browser.lab import PROJECTOR


class Visit:
    """One student's browser. It notes the bytes that it fetched, and any request to elsewhere."""

    def __init__(self, browser, url, served):
        self.url, self.served, self.outside = url, served, []
        self.context = browser.new_context(viewport=PROJECTOR)
        self.context.route(lambda to: not to.startswith((url, "blob:", "data:")), self._refuse)
        self.page = self.context.new_page()
        self.page.set_default_timeout(60_000)

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def open_lesson(self, number):
        self.page.goto(self.url)
        self.page.locator("li a").nth(number - 1).click()
        self.wait_for_the_kernel()

    def wait_for_the_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def write(self, sources):
        self.page.evaluate(
            """sources => sources.forEach((text, n) =>
                jupyterapp.shell.currentWidget.model.cells.get(n).sharedModel.setSource(text))""",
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
            "() => { jupyterapp.commands.execute('notebook:run-all-cells').catch(() => "
            "{}).then(() => window.done = true) }"
        )
        self.page.wait_for_function("window.done", timeout=240_000)
        return self.cells()

    def cells(self):
        return self.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")


@contextmanager
def visit(browser, site):
    served = {}

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            if (path := Path(self.translate_path(self.path))).is_file():
                served[path] = path.stat().st_size

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever).start()
        student = Visit(browser, f"http://127.0.0.1:{server.server_port}/{site.name}/", served)
        try:
            yield student
        finally:
            student.context.close()
            server.shutdown()
