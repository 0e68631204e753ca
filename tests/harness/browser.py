"""Headless Chromium, for the HTML report."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .place import OUT

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Browser:
    def __init__(self, profile):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # Chromium refuses to start its sandbox as root.
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in [*FLAGS, *as_root, f"--user-data-dir={profile}"]:
            options.add_argument(flag)
        self.driver = webdriver.Chrome(
            options=options, service=Service(shutil.which("chromedriver"))
        )
        self.resize(1440, 900)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, path):
        self.complaints()
        self.driver.get(path.as_uri())

    def complaints(self):
        """What the console has said since the last call: errors, and what the policy refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def find(self, selector, holding=""):
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        return next(e for e in found if holding in e.get_property("textContent"))

    def texts(self, selector):
        source = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.script(source, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def screenshot(self, name):
        """Kept with the suite's results."""
        if OUT:
            self.driver.save_screenshot(str(OUT / f"{name}.png"))

    def close(self):
        self.driver.quit()
