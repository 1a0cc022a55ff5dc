"""Opens report.html in headless Chromium or Firefox."""

import json
import os
import re
import shutil
from contextlib import contextmanager

from harness import OPTIONAL, need

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
).split()


def _webdriver():
    try:
        from selenium import webdriver
    except ImportError:
        return None
    return webdriver


@contextmanager
def firefox(profile):
    webdriver = _webdriver()
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = shutil.which("geckodriver", path=f"{OPTIONAL}/gecko/bin:{os.environ['PATH']}")
    need(webdriver and program and driver, "firefox, geckodriver and selenium")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    for flag in ("--headless", "--width=1280", "--height=900"):
        options.add_argument(flag)
    # It needs no network, so it must not look for updates or settings.
    options.set_preference("network.dns.disabled", True)
    service = webdriver.firefox.service.Service(driver, log_path=os.devnull)
    service.env = {**os.environ, "HOME": str(profile), "TMPDIR": str(profile)}
    with webdriver.Firefox(service=service, options=options) as browser:
        yield browser


@contextmanager
def chromium(profile):
    webdriver = _webdriver()
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(webdriver and program and driver, "chromium, chromedriver and selenium")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in (*_FLAGS, *as_root, f"--user-data-dir={profile}"):
        options.add_argument(flag)
    service = webdriver.chrome.service.Service(driver)
    with webdriver.Chrome(service=service, options=options) as browser:
        yield browser


def history_of(run):
    page = run.file("report.html").read_text()
    return json.loads(re.search(r'id="history-data">(.*?)</script>', page)[1])


class Page:
    def __init__(self, browser, path, view=""):
        self.browser = browser
        browser.get("about:blank")
        browser.get(path.as_uri() + (view and f"#{view}"))
        self.settle()

    def settle(self):
        """Charts are drawn in the frame after they get their width."""
        self.browser.execute_async_script(
            "const next = requestAnimationFrame; next(() => next(() => next(arguments[0])))"
        )

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)"
        return self.browser.execute_script(script, selector)

    def press(self, selector, text):
        """Clicks the first match whose text holds `text`."""
        at = next(at for at, found in enumerate(self.texts(selector)) if text in found)
        node = self.all(selector)[at]
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", node)
        node.click()

    def drag(self, selector, start, end, down=0):
        """Sideways, between two distances from the element's centre. Equal ones make a click."""
        from selenium.webdriver import ActionChains

        self.browser.execute_script(
            "arguments[0].scrollIntoView({block: 'center'})", self.one(selector)
        )
        pointer = ActionChains(self.browser, duration=0).move_to_element(self.one(selector))
        pointer.move_by_offset(start, down).click_and_hold().move_by_offset(end - start, 0)
        pointer.release().perform()

    def keys(self, *keys):
        """Types them one by one, wherever the focus then is."""
        for key in keys:
            self.browser.switch_to.active_element.send_keys(key)

    @property
    def focused(self):
        return self.browser.switch_to.active_element.get_attribute("textContent")
