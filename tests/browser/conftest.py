import os

import pytest

from tests.browser.page import ReportPage
from tests.support.scripts import start_browser


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser_page(request, tmp_path_factory):
    download_directory = tmp_path_factory.mktemp("downloads")
    driver = start_browser(request.param, download_directory)
    if driver is None:
        reason = f"{request.param} or its driver is not installed"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    yield ReportPage(driver, download_directory)
    driver.quit()


@pytest.fixture
def report_path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def open_report(browser_page, run_command, report_path):
    """A function that writes a run's report and opens it. A JavaScript error fails the test."""

    def write_and_open(run, *options):
        run_command("report", run, "--to", report_path, *options)
        browser_page.open_file(report_path)
        return browser_page

    browser_page.script_errors.clear()
    yield write_and_open
    assert browser_page.script_errors == []
