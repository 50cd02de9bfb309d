import pytest


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    # Imported here, so that the quick tests can be collected where Playwright is not installed.
    from tests.browser.lab import launch

    with launch(request.param) as browser:
        yield browser


@pytest.fixture(scope="session")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a view as a saved page. The page must raise no error, and ask for nothing."""
    page = browser.new_page()
    troubles = []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith("http") and troubles.append(sent.url))

    def visit(view, width=1280):
        page.set_viewport_size({"width": width, "height": 720})
        view.save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        page.locator("#frame > *").wait_for()
        return page

    yield visit
    page.close()
    assert troubles == []
