"""A video's hit in a real browser: it plays from its moment, and a no holds for all its frames."""

from playwright.sync_api import expect

import harness
from browsing import button, wait_until
from photo_files import bag, xmp
from videos import scene, write_video


def test_a_video_plays_from_the_moment_in_view(tiny, tmp_path, serve, new_page):
    write_video(tmp_path / "clips/tour.webm", [scene(seed) for seed in range(3)], 4)
    (tmp_path / "clips/tour.webm.xmp").write_bytes(xmp(bag("dc:subject", "owl")))
    write_video(tmp_path / "clips/trap.avi", [scene(3)])
    harness.run(tmp_path / "clips", store := tmp_path / "store", (), features="dinov2", **tiny)
    page = new_page(base_url=serve(store).url)
    page.goto("/")
    expect(page.locator("main .tile .moment")).to_have_count(2)

    page.get_by_title("tour.webm").get_by_role("link").click()
    page.locator(".moments button").last.click()
    wait_until(page, lambda: page.evaluate("document.querySelector('video')?.currentTime >= 8"))
    page.locator("video").evaluate("(video) => video.play()")
    expect(page.locator("video")).to_have_attribute("data-left", "true")

    button(page, "Reject owl").click()
    expect(page.get_by_role("region", name="Rejected")).to_contain_text("owl")
    assert harness.decisions(store).present.tolist() == [False] * 3

    button(page, "Close").click()
    page.get_by_title("trap.avi").get_by_role("link").click()
    expect(page.get_by_role("dialog")).to_contain_text("cannot be played here")
