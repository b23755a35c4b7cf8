"""Start headless Chromium or Firefox through WebDriver, for the tests and the benchmark."""

import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.remote.webdriver import WebDriver

BROWSER_EXECUTABLES = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
DRIVER_EXECUTABLES = {"chromium": "chromedriver", "firefox": "geckodriver"}
CHROMIUM_FLAGS = [
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-dev-shm-usage",
]
FIREFOX_CUSTOM_DOWNLOAD_DIRECTORY = 2  # The value of folderList that enables browser.download.dir.


def start_browser(browser_name: str, download_directory: Path) -> WebDriver | None:
    """Start a headless browser.

    Args:
        browser_name: "chromium" or "firefox".
        download_directory: Where the browser saves downloaded files.

    Returns:
        The WebDriver session, or None if the browser or its driver is not installed.
    """
    browser_path = _find_executable(BROWSER_EXECUTABLES[browser_name])
    driver_path = shutil.which(DRIVER_EXECUTABLES[browser_name])
    if browser_path is None or driver_path is None:
        return None
    if browser_name == "chromium":
        return _start_chromium(browser_path, driver_path, download_directory)
    return _start_firefox(browser_path, driver_path, download_directory)


def _find_executable(names: list[str]) -> str | None:
    """Return the path of the first of ``names`` that is on PATH, or None."""
    for name in names:
        path = shutil.which(name)
        if path is not None:
            return path
    return None


def _start_chromium(browser_path: str, driver_path: str, download_directory: Path) -> WebDriver:
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(download_directory)})
    _set_common_options(options, browser_path)
    return webdriver.Chrome(options=options, service=webdriver.ChromeService(driver_path))


def _start_firefox(browser_path: str, driver_path: str, download_directory: Path) -> WebDriver:
    options = webdriver.FirefoxOptions()
    options.set_preference("browser.download.folderList", FIREFOX_CUSTOM_DOWNLOAD_DIRECTORY)
    options.set_preference("browser.download.dir", str(download_directory))
    _set_common_options(options, browser_path)
    return webdriver.Firefox(options=options, service=webdriver.FirefoxService(driver_path))


def _set_common_options(
    options: webdriver.ChromeOptions | webdriver.FirefoxOptions, browser_path: str
) -> None:
    options.add_argument("--headless")
    options.binary_location = browser_path
    options.enable_bidi = True
