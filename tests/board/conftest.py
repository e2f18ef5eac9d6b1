import pytest

from tests.board.rig import board_of
from tests.health.watched import WatchedRig
from tests.product.browser import browser_page


@pytest.fixture
def rig(tmp_path):
    with WatchedRig(tmp_path) as rig:
        yield rig


@pytest.fixture
def board(rig):
    with board_of(rig) as url:
        yield url


# Playwright keeps an event loop running in this thread, so it must end before another file's tests begin.
@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def page(browser):
    """A viewer in India, whose clocks are half an hour out of step. A script's error fails the test."""
    with browser.new_context(timezone_id="Asia/Kolkata", viewport={"width": 1280, "height": 800}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda event: errors.append(event))
        page.on("dialog", lambda event: errors.append(event))
        yield page
    assert errors == []
