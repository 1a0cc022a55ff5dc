"""Opens report.html in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

from harness import need

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
).split()


@contextmanager
def chromium(profile):
    try:
        from selenium import webdriver
    except ImportError:
        webdriver = None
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


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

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

    def drag(self, selector, start, end):
        """Sideways, between two distances from the element's centre."""
        from selenium.webdriver import ActionChains

        pointer = ActionChains(self.browser, duration=0).move_to_element(self.one(selector))
        pointer.move_by_offset(start, 0).click_and_hold().move_by_offset(end - start, 0)
        pointer.release().perform()

    def keys(self, *keys):
        """Types them one by one, wherever the focus then is."""
        for key in keys:
            self.browser.switch_to.active_element.send_keys(key)

    @property
    def focused(self):
        return self.browser.switch_to.active_element.text
