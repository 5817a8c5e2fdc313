"""Two tabs answer on one word at random, over a slow line, while their server stalls and dies."""

import random
import shutil

import psutil
from playwright.sync_api import expect

import harness
from annotate_storage import Store
from annotate_storage.decisions import DECISIONS
from browsing import QUESTIONS, ask, pictures, stored, wait_until

N_ROUNDS, ACTIONS_A_ROUND, FEWEST_CONFIRMED = 6, 70, 30
# Delays before and after each request. Now and then a write is lost, or else its reply.
# `replies` has the writes whose replies reached the page.
SLOW_LINE = """
let seed = %d;
const random = () => (seed = (seed * 16807) %% 2147483647) / 2147483647;
const pause = () => new Promise((resolve) => setTimeout(resolve, 120 * random() ** 4));
const send = fetch;
window.replies = [];
window.fetch = async (url, options) => {
  const id = options?.headers?.["Idempotency-Key"];
  await pause();
  if (id && random() < 0.05) throw new TypeError("the request is lost");
  const response = await send(url, options);
  await pause();
  if (id && random() < 0.05) throw new TypeError("the reply is lost");
  if (id) replies.push({ id, url, status: response.status, ...JSON.parse(options.body) });
  return response;
};
"""
# What a tab shows as saved.
MARKS = """() => Object.fromEntries([...document.querySelectorAll(".questions [data-answer]")]
  .map(({ dataset }) => [dataset.picture, dataset.answer === "yes"]))"""
KEYS = [*"yyynnuuu ", "ArrowRight", "ArrowDown", "ArrowLeft", "Escape", "r", "a", "m"]


def act(tab, rng):
    if rng.random() < 0.7:
        return tab.keyboard.press(rng.choice(KEYS))
    # By place, as a hand does, whatever has come there in the meantime.
    part = rng.choice([".questions .yes", ".questions .no", ".questions img", ".sticky button"])
    box = tab.evaluate(
        """([part, share]) => { const all = document.querySelectorAll(part);
        return all[Math.floor(share * all.length)]?.getBoundingClientRect().toJSON() }""",
        [part, rng.random()],
    )
    return box and tab.mouse.click(box["x"] + 9, box["y"] + 9, click_count=rng.choice([1, 1, 2]))


def wait_until_sent(tabs):
    for tab in tabs:
        expect(tab.locator(".train")).to_be_enabled()
        expect(tab.locator(".questions")).to_have_attribute("aria-busy", "false")


@harness.thorough
def test_the_store_holds_exactly_what_the_tabs_showed_as_saved(archive, serve, new_page, tmp_path):
    server = serve(store := shutil.copytree(archive, tmp_path / "store"))
    rng, tabs = random.Random(0), [page := new_page(base_url=server.url), new_page(beside=page)]
    for number, tab in enumerate(tabs, 1):
        tab.may_fail = True
        tab.set_viewport_size({"width": 900, "height": 900})
        tab.add_init_script(SLOW_LINE % (12345 * number))
        tab.goto("/review?word=sky")
        expect(tab.locator(QUESTIONS).first).to_be_focused()

    def walk(n_actions):
        for _ in range(n_actions):
            act(tab := rng.choice(tabs), rng)
            tab.wait_for_timeout(150 * rng.random() ** 4)
        marks = {mark for tab in tabs for mark in tab.evaluate(MARKS).items()}
        rows = DECISIONS.rows(Store.open(store)).dropna(subset="present")
        assert marks <= set(zip(rows.picture, rows.present, strict=True))

    def replies():
        return [reply for tab in tabs for reply in tab.evaluate("replies")]

    # On a busy machine more of the actions meet a page that is not ready, so it goes on for longer.
    for n_done in range(4 * N_ROUNDS):
        if n_done >= N_ROUNDS and sum(one["status"] < 300 for one in replies()) > FEWEST_CONFIRMED:
            break
        walk(ACTIONS_A_ROUND)
        (process := psutil.Process(server.pid)).suspend()
        try:
            walk(ACTIONS_A_ROUND // 4)
        finally:
            process.kill() if n_done in (1, 4) else process.resume()
        if n_done in (1, 4):
            server.wait()
            walk(ACTIONS_A_ROUND // 4)
            server = serve(store, "--port", server.url.rpartition(":")[2])
        wait_until_sent(tabs)

    # The history has each confirmed step once, and no other. Only their order is taken from it.
    confirmed = [one for one in replies() if one["status"] < 300]
    assert {one["status"] for one in replies()} <= {200, 208, 409}
    assert len(confirmed) > FEWEST_CONFIRMED
    given = {one["id"]: one["decisions"] for one in confirmed if "decisions" in one}
    undone = {step for one in confirmed if one["url"].endswith("undo") for step in one["steps"]}
    in_order = [step["id"] for step in ask(server, "history", limit=1000)["steps"]][::-1]
    assert sorted(in_order) == sorted(given)
    standing = (one for step in in_order if step not in undone for one in given[step])
    expected = {one["picture"]: one["present"] for one in standing}
    assert stored(store) == {(picture, "sky"): yes for picture, yes in expected.items()}
    for tab in tabs:
        own = {p: expected[p] for p in pictures(tab, QUESTIONS) if p in expected}
        wait_until(tab, lambda tab=tab, own=own: tab.evaluate(MARKS) == own)
        # Whatever was refused is listed as not saved.
        refused = [one for one in tab.evaluate("replies") if one["status"] == 409]
        expect(tab.locator("#refused li")).to_have_count(len(refused))
