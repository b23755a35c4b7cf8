"""Time opening a report in Chromium, and typing an item's name into its search box.

Arguments: REPORT_PATH

Each time ends when the browser has painted the next frame.
"""

import json
import sys
import tempfile
from pathlib import Path

from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.wait import WebDriverWait

from scripts.servers.browsers import start_browser

# Both scripts return milliseconds, through the callback that WebDriver passes as the last argument.
# A timeout that is set in an animation frame callback fires after that frame is painted.
TIME_SINCE_NAVIGATION_SCRIPT = """
const [returnResult] = arguments;
requestAnimationFrame(() => setTimeout(() => returnResult(performance.now())));
"""
TIME_SEARCH_SCRIPT = """
const [query, returnResult] = arguments;
const searchBox = document.querySelector("#search");
const startTime = performance.now();
searchBox.value = query;
searchBox.oninput();
requestAnimationFrame(() => setTimeout(() => returnResult(performance.now() - startTime)));
"""


def time_page_load(browser: WebDriver, report_path: Path) -> float:
    """Open the report, and return the seconds until it is fully rendered."""
    browser.get(report_path.as_uri())
    wait = WebDriverWait(browser, timeout=20, poll_frequency=0.02)
    wait.until_not(lambda driver: driver.find_elements(By.CSS_SELECTOR, "[aria-busy]"))
    return browser.execute_async_script(TIME_SINCE_NAVIGATION_SCRIPT) / 1000


def time_keystrokes(browser: WebDriver) -> list[float]:
    """Type the name of the network diagram's first item, and return the seconds of each keystroke."""
    item_name = browser.find_element(By.CSS_SELECTOR, "#network bdi").text
    durations = []
    for prefix_length in range(1, len(item_name) + 1):
        milliseconds = browser.execute_async_script(TIME_SEARCH_SCRIPT, item_name[:prefix_length])
        durations.append(milliseconds / 1000)
    return durations


def main(report_path: str) -> None:
    with tempfile.TemporaryDirectory() as download_directory:
        browser = start_browser("chromium", Path(download_directory))
        if browser is None:
            raise SystemExit("Chromium or chromedriver was not found on PATH. Install both.")
        with browser:
            browser.set_window_size(1280, 900)
            open_seconds = time_page_load(browser, Path(report_path))
            keystroke_seconds = time_keystrokes(browser)
    print(json.dumps({"open_seconds": open_seconds, "max_keystroke_seconds": max(keystroke_seconds)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
