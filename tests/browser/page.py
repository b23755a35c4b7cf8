"""A page object for the report, in a browser that Selenium drives."""

import base64
import csv
import io

import pypdf
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

DESKTOP_VIEWPORT = {"width": 1280, "height": 900}
PHONE_VIEWPORT = {"width": 375, "height": 700}

_TIMEOUT_SECONDS = 20
_POLL_INTERVAL_SECONDS = 0.02


def normalize_whitespace(text):
    return " ".join(text.split())


class ReportPage:
    """Every ``selector`` is a CSS selector. Only ``find_elements`` and ``click_element`` see hidden elements.

    Attributes:
        driver: The WebDriver session.
        script_errors: The uncaught JavaScript errors so far.
    """

    def __init__(self, driver, download_directory):
        self.driver = driver
        self.script_errors = []
        self._download_directory = download_directory
        driver.script.add_javascript_error_handler(self.script_errors.append)

    def open_file(self, path):
        """Load ``path`` in the desktop viewport, and wait until its script has finished or failed."""
        self.set_viewport(DESKTOP_VIEWPORT)
        self.driver.get("about:blank")
        self.driver.get(path.as_uri())
        self.wait_until(lambda: self.script_errors or not self.find_elements("[aria-busy]"))

    def set_viewport(self, viewport):
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle, viewport=viewport
        )

    def wait_until(self, condition):
        WebDriverWait(self.driver, _TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS).until(lambda _: condition())

    def find_elements(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def evaluate_on_elements(self, selector, expression):
        """Evaluate the JavaScript ``expression`` with each element as ``node``, and return the values."""
        nodes = "[...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"
        return self.driver.execute_script(f"return {nodes}.map((node) => {expression})", selector)

    def get_texts(self, selector):
        return [normalize_whitespace(text) for text in self.evaluate_on_elements(selector, "node.innerText")]

    def get_text(self, selector):
        return " ".join(self.get_texts(selector))

    def get_bounding_boxes(self, selector):
        return self.evaluate_on_elements(selector, "node.getBoundingClientRect().toJSON()")

    def get_rule_rows(self):
        """Return the text of each cell of the rules table, by row."""
        rows = self.evaluate_on_elements(
            "#rules tbody tr:not(.detail)", "[...node.cells].map((cell) => cell.innerText)"
        )
        return [[normalize_whitespace(cell) for cell in row] for row in rows]

    def get_scroll_offset(self):
        return self.driver.execute_script("return scrollY")

    def click_element(self, selector, index=0):
        self.find_elements(selector)[index].click()

    def type_query(self, *keys):
        """Replace the text of the search box by typing ``keys``."""
        (search_box,) = self.find_elements("#search")
        backspaces = Keys.BACKSPACE * len(search_box.get_property("value"))
        search_box.send_keys(backspaces, *keys)

    def scroll_into_view(self, selector):
        (element,) = self.find_elements(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)

    def scroll_mouse_wheel(self, selector, pixel_count):
        """Scroll down with the pointer over the element."""
        (element,) = self.find_elements(selector)
        origin = ScrollOrigin.from_element(element)
        ActionChains(self.driver).scroll_from_origin(origin, 0, pixel_count).perform()

    def download_csv_rows(self):
        path = self._download_directory / "rules.csv"
        path.unlink(missing_ok=True)

        def is_download_complete():
            # A browser keeps a temporary file in the directory until it has finished.
            return list(self._download_directory.iterdir()) == [path] and path.stat().st_size > 0

        self.click_element("#download")
        self.wait_until(is_download_complete)
        return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))

    def print_to_text(self):
        """Print the page to PDF, and return the text of that."""
        reader = pypdf.PdfReader(io.BytesIO(base64.b64decode(self.driver.print_page())))
        return normalize_whitespace(" ".join(page.extract_text() for page in reader.pages))
