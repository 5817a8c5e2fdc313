"""What a person does in the page's editor of boxes. Places are in pixels of the picture."""

import numpy as np
from playwright.sync_api import expect

from browsing import ask


class Hand:
    """Draws on the picture that a page's editor shows."""

    def __init__(self, page, server):
        self.page, self.server = page, server
        page.locator(".board").wait_for()
        self.picture = page.evaluate("new URLSearchParams(location.search).get('picture')")
        self.facts = ask(server, f"pictures/{self.picture}")
        expect(page.locator(".caption h2")).to_have_attribute("title", self.facts["path"])

    def on_screen(self, x, y):
        sheet = self.page.locator(".sheet").bounding_box()
        scale = sheet["width"] / self.facts["width"]
        return sheet["x"] + scale * x, sheet["y"] + scale * y

    def click(self, x, y):
        self.page.mouse.click(*self.on_screen(x, y))

    def drag(self, start, end):
        mouse, (start, end) = self.page.mouse, (self.on_screen(*start), self.on_screen(*end))
        mouse.move(*start)
        mouse.down()
        mouse.move(*end)
        mouse.up()

    def draw(self, x, y, width, height):
        self.drag((x, y), (x + width, y + height))

    def touch(self, *strokes):
        """Each stroke is one finger's start and end. The fingers move together."""
        browser = self.page.context.new_cdp_session(self.page)
        starts, ends = np.array([[self.on_screen(*p) for p in one] for one in strokes]).swapaxes(
            0, 1
        )
        for step, places in enumerate(np.linspace(starts, ends, 4)):
            points = [{"id": n, "x": x, "y": y} for n, (x, y) in enumerate(places.tolist())]
            kind = "touchMove" if step else "touchStart"
            browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        browser.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def choose(self, word):
        self.page.locator(".palette").get_by_role("combobox").fill(word)
        self.press("Enter")
        expect(self.page.locator(".palette h2")).to_have_text(f"Where is {word}?")
        expect(self.page.locator(".board")).to_be_focused()

    def marks(self, state, word=None):
        of_word = f"[data-word='{word}']" if word else ""
        return self.page.locator(f".mark[data-state={state}]{of_word}")

    def saved(self):
        """The store's shapes in this picture, once the page says that all is saved."""
        expect(self.page.locator(".saving")).to_have_text("Saved")
        return ask(self.server, f"pictures/{self.picture}/shapes")

    def saved_boxes(self):
        return sorted(shape["box"] for shape in self.saved()["shapes"])
