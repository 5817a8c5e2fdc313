"""The main jobs in Firefox, which Playwright cannot drive as Debian builds it."""

import os
import socket

import pytest
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By

import harness
import servers
from browsing import ask, stored

# Firefox's own background requests have no place in a test.
QUIET = dict.fromkeys(
    [
        "app.normandy.enabled",
        "app.update.auto",
        "browser.newtabpage.enabled",
        "browser.region.update.enabled",
        "browser.safebrowsing.downloads.enabled",
        "browser.safebrowsing.malware.enabled",
        "browser.safebrowsing.phishing.enabled",
        "browser.search.update",
        "browser.topsites.contile.enabled",
        "datareporting.healthreport.uploadEnabled",
        "datareporting.policy.dataSubmissionEnabled",
        "datareporting.usage.uploadEnabled",
        "dom.push.connection.enabled",
        "extensions.getAddons.cache.enabled",
        "extensions.systemAddon.update.enabled",
        "extensions.update.enabled",
        "media.gmp-manager.updateEnabled",
        "network.captive-portal-service.enabled",
        "network.connectivity-service.enabled",
        "network.proxy.allow_bypass",
        "network.proxy.failover_direct",
        "toolkit.telemetry.enabled",
    ],
    False,
) | {"network.dns.disablePrefetch": True, "network.trr.mode": 5, "browser.region.network.url": ""}
RECORD_FAULTS = """
window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
"""


class Person:
    """Looks at one tab, and waits for what should come."""

    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def see(self, selector, text=""):
        script = """return [...document.querySelectorAll(arguments[0])].find((one) =>
            one.textContent.includes(arguments[1]) && one.ariaDisabled !== "true")"""
        return servers.eventually(lambda: self.driver.execute_script(script, selector, text), 60)

    def click(self, selector, text=""):
        self.see(selector, text).click()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()


def start_firefox(downloads, dead_port):
    options = FirefoxOptions()
    options.binary_location = servers.program("firefox-esr")
    for argument in ("--headless", "--width=1280", "--height=1000"):
        options.add_argument(argument)
    # Whatever it still asks of other hosts goes to a port where nothing listens. Loopback does not.
    proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1"}
    proxy |= {"http_port": dead_port, "ssl_port": dead_port}
    settings = QUIET | {f"network.proxy.{name}": value for name, value in proxy.items()}
    settings |= {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    settings |= {"browser.download.alwaysOpenPanel": False}
    settings |= {"services.settings.server": "data:,#remote-settings-dummy/v1"}
    for name, value in settings.items():
        options.set_preference(name, value)
    variables = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    # With the driver's path given, Selenium looks for none to download.
    return Firefox(options, FirefoxService(servers.program("geckodriver"), env=variables))


@pytest.fixture
def person(site, tmp_path):
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        with start_firefox(tmp_path, dead_end.getsockname()[1]) as driver:
            driver.get(site.url)
            driver.execute_script(RECORD_FAULTS)
            yield Person(driver)
            assert driver.execute_script("return faults") == []


def test_the_main_jobs(person, site, tmp_path):
    # Search, select two ranges, and refuse the word for them.
    person.see("[role=search] input").send_keys("sand", Keys.ENTER)
    person.see(".understood", "for sand")
    person.see("main .badge")
    tiles = person.all("main .tile")
    for first, last in ((0, 2), (4, 5)):
        tiles[first].find_element(By.TAG_NAME, "input").click()
        mouse = ActionChains(person.driver, 0)
        mouse.key_down(Keys.SHIFT).click(tiles[last]).key_up(Keys.SHIFT).perform()
    chosen = [tiles[number].get_attribute("data-picture") for number in (0, 1, 2, 4, 5)]
    person.click(".selection button", "Refuse")
    person.see("#toast", "Refused")
    assert stored(site.store) == {(picture, "sand"): False for picture in chosen}
    person.click("#toast button", "Undo")
    servers.eventually(lambda: not person.all(".badge.refused"), 60)
    assert not stored(site.store)

    # Open a picture, light a word's region, step on, and draw a box.
    tiles[0].click()
    person.click("dialog button.name")
    person.see(".stage[data-word] .lit")
    person.press(Keys.ARROW_RIGHT)
    person.see("dialog h2", tiles[1].get_attribute("title"))
    person.click("dialog button", "Draw boxes")
    person.see(".palette input").send_keys("Buoy", Keys.ENTER)
    person.see(".palette h2", "Where is Buoy?")
    mouse = ActionChains(person.driver, 0).move_to_element(person.see(".sheet")).click_and_hold()
    mouse.move_by_offset(40, 30).move_by_offset(40, 30).release().perform()
    shapes = f"pictures/{chosen[1]}/shapes"
    (box,) = servers.eventually(lambda: ask(site, shapes)["shapes"], 60)
    assert box["box"][2] / box["box"][3] == pytest.approx(4 / 3, rel=0.1)
    person.click("dialog .close")

    # Teach a new word, and rename it.
    person.click("nav a", "Review")
    person.see("main input").send_keys("Postcard", Keys.ENTER)
    picture = person.see(".questions .tile:focus").get_attribute("data-picture")
    person.press("y")
    person.see("main [role=status]", "1 example")
    assert stored(site.store)[picture, "postcard"]
    person.click("nav a", "Vocabulary")
    person.click("[aria-label='Edit Postcard']")
    person.see("td.editor input").send_keys("Souvenir", Keys.ENTER)
    person.see(".words a", "Souvenir")

    # Answer a question of a spot check.
    person.click("nav a", "Spot check")
    person.click("main button", "Start")
    person.see(".check .yes")
    person.press("y")
    servers.eventually(lambda: ask(site, "checks"), 60)
    person.click("main a", "Stop")
    person.see(".report", "from your 1 answer")

    # Download the keywords.
    person.click("nav a", "Export")
    person.click("[aria-label='Export Spreadsheet']")
    person.click("a[download]", "Download keywords.csv")
    table = tmp_path / "keywords.csv"
    servers.eventually(lambda: table.exists() and table.stat().st_size, 60)
    assert "Souvenir" in {row["keyword"] for row in harness.read_rows(table)}
