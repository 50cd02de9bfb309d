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
