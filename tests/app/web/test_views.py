"""Every view is accessible, and fits a narrow screen."""

import pytest
from playwright.sync_api import expect

from browsing import ask, serious_findings


@pytest.mark.parametrize(("device", "scheme"), [("page", "light"), ("phone", "dark")])
def test_no_view_scrolls_sideways_or_has_a_serious_finding(request, site, device, scheme):
    page, picture = request.getfixturevalue(device), ask(site, "pictures")[2]["picture"]
    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    page.request.post("/api/checks/questions", data={})
    decision = {"picture": picture, "keyword": "sun", "present": False}
    page.request.post("/api/decisions", data={"decisions": [decision]})
    views = {
        "/?q=house&rating=3..": ".line",
        f"/?q=house&rating=5&picture={picture}": ".box",
        "/review": ".chip",
        "/review?word=sailing boat": ".best .tile",
        "/check": "h1",
        "/check?asking=1": ".check .yes[aria-disabled=false]",
        "/vocabulary": ".doubts",
        "/duplicates": ".groups",
        "/history": ".history .tile",
        "/export": "h1",
    }
    for address, last_to_come in views.items():
        page.goto(address)
        page.locator(last_to_come).first.wait_for()
        expect(page.locator(".waiting")).to_have_count(0)
        assert serious_findings(page) == [], address
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
