"""Two tabs answer on one word at random, over a slow line."""

import random

from playwright.sync_api import expect

import harness
from browsing import QUESTIONS, pictures, stored, wait_until

N_ACTIONS, FEWEST_CONFIRMED = 500, 30
# Delays, and now and then a failure, before a request; and delays after it.
SLOW_LINE = """
let seed = %d;
const random = () => (seed = (seed * 16807) %% 2147483647) / 2147483647;
const pause = () => new Promise((resolve) => setTimeout(resolve, 120 * random() ** 4));
const send = fetch;
window.underWay = 0;
window.fetch = async (url, options) => {
  const isDecision = url.endsWith("/decisions");
  underWay += isDecision;
  try {
    await pause();
    if (isDecision && random() < 0.05) throw new TypeError("the line is down");
    const response = await send(url, options);
    await pause();
    return response;
  } finally {
    underWay -= isDecision;
  }
};
"""
# What a tab claims: its marks, once it shows that nothing is pending.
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


@harness.thorough
def test_the_store_holds_what_the_tabs_confirmed_and_both_show_it(page, new_page, site):
    rng, tabs, responses = random.Random(0), [page, new_page(beside=page)], []
    for number, tab in enumerate(tabs, 1):
        tab.may_fail = True
        tab.set_viewport_size({"width": 900, "height": 900})
        tab.add_init_script(SLOW_LINE % (12345 * number))
        tab.on("response", lambda r: r.url.endswith("/decisions") and responses.append(r))
        tab.goto("/review?word=sky")
        expect(tab.locator(QUESTIONS).first).to_be_focused()
    # On a busy machine more of the actions meet a page that is not ready, so it goes on for longer.
    for n_done in range(4 * N_ACTIONS):
        if n_done >= N_ACTIONS and sum(one.ok for one in responses) > FEWEST_CONFIRMED:
            break
        act(tab := rng.choice(tabs), rng)
        tab.wait_for_timeout(150 * rng.random() ** 4)
    for tab in tabs:
        expect(tab.locator(".train")).to_be_enabled()
        expect(tab.locator(".questions")).to_have_attribute("aria-busy", "false")
        tab.wait_for_function("() => underWay === 0")

    # Each confirmed answer replaced the very one that its tab had shown, so they form chains.
    balance = {}
    for response in (one for one in responses if one.ok):
        sent = response.request.post_data_json["decisions"]
        for decision, before in zip(sent, response.json()["undo"], strict=True):
            assert decision["saw"] == before["present"]
            own = balance.setdefault(decision["picture"], {None: 1, True: 0, False: 0})
            own[decision["saw"]] -= 1
            own[decision["present"]] += 1
    assert all(sorted(own.values()) == [0, 0, 1] for own in balance.values())
    ends = {picture: max(own, key=own.get) for picture, own in balance.items()}
    confirmed = {picture: present for picture, present in ends.items() if present is not None}
    assert stored(site.store) == {(picture, "sky"): yes for picture, yes in confirmed.items()}
    statuses = [response.status for response in responses]
    assert set(statuses) <= {200, 409}
    assert statuses.count(200) > FEWEST_CONFIRMED
    for tab in tabs:
        own = {p: confirmed[p] for p in pictures(tab, QUESTIONS) if p in confirmed}
        wait_until(tab, lambda tab=tab, own=own: tab.evaluate(MARKS) == own)
