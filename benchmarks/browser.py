"""Open a saved report in headless Chromium, use it as a reader would, and note what goes wrong."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 90_000

# The centre of the largest allocation in view, in pixels.
LARGEST_BOX = """() => {
    const paths = document.querySelectorAll(".subplot.xy .barlayer .point path");
    const boxes = [...paths].map(path => path.getBoundingClientRect());
    const box = boxes.reduce((a, b) => (a.width * a.height >= b.width * b.height ? a : b));
    return {x: box.x + box.width / 2, y: box.y + box.height / 2};
}"""


@contextmanager
def chromium():
    """A browser with a new, empty profile."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser
        browser.close()


class Reader:
    def __init__(self, browser, path):
        self.errors, self.requests = [], []
        """What the console complained of, and every address asked for but the file's own."""
        self.page = page = browser.new_page(viewport={"width": 1300, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda note: note.type == "error" and self.errors.append(note.text))
        page.on("request", lambda ask: ask.url != path.as_uri() and self.requests.append(ask.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#figure g.xtick")

    def x_range(self):
        return self.page.evaluate("document.getElementById('figure').layout.xaxis.range")

    def hover(self):
        """Point at the largest buffer on chip, and return the lines that appear."""
        box = self.page.evaluate(LARGEST_BOX)
        self.page.mouse.move(box["x"], box["y"])
        self.page.wait_for_selector(".hovertext")
        return self.page.locator(".hovertext tspan.line").all_text_contents()

    def zoom(self, left=0.25, right=0.75):
        """Drag across a share of alternate memory's width."""
        before = self.x_range()
        area = self.page.locator(".draglayer .xy .nsewdrag").bounding_box()
        middle = area["y"] + area["height"] / 2
        self.page.mouse.move(area["x"] + left * area["width"], middle)
        self.page.mouse.down()
        self.page.mouse.move(area["x"] + right * area["width"], middle, steps=2)
        self.page.mouse.up()
        self._await_other_range(before)

    def press(self, label):
        before = self.x_range()
        self.page.get_by_text(label, exact=True).click()
        self._await_other_range(before)

    def _await_other_range(self, before):
        for _ in range(PATIENCE_MS // 50):
            if self.x_range() != before:
                return
            self.page.wait_for_timeout(50)
        raise TimeoutError(f"the x axis stayed at {before}")
