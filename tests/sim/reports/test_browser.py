"""Reports in headless Chromium, with no network access."""

import json
import os
import re
import shutil
import struct
from urllib.parse import urljoin
from xml.etree import ElementTree

import polars as pl
import pytest

import whofriends

pytestmark = pytest.mark.browser

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1200,1000",
]


@pytest.fixture(scope="module")
def chromium():
    binary_path = shutil.which("chromium") or shutil.which("chromium-browser")
    driver_path = shutil.which("chromedriver")
    if not (binary_path and driver_path):
        pytest.skip("chromium and chromedriver are not on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary_path
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as browser:
        yield browser


@pytest.fixture
def open_report(chromium, tmp_path):
    """Yield a function that opens a report. On teardown, assert no console output or requests."""

    def load_page(result):
        chromium.get(whofriends.report(result, tmp_path / "page.html").as_uri())
        return chromium

    chromium.get("about:blank")
    chromium.get_log("performance")
    yield load_page
    assert chromium.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in chromium.get_log("performance")]
    urls = [
        event["params"]["request"]["url"]
        for event in events
        if event["method"].endswith("WillBeSent")
    ]
    fetched_urls = [url for url in urls if not url.startswith(("blob:", "data:", "chrome"))]
    assert set(fetched_urls) == {(tmp_path / "page.html").as_uri()}


def find_elements(page, selector):
    return page.find_elements("css selector", selector)


def get_expected_subtitle(ring, peer):
    position = ring.peers["position"].to_numpy()
    distances = abs(
        position[ring.links.filter(pl.col("peer") == peer)["neighbour"]] - position[peer]
    )
    near_count = ((distances <= 15) | (distances >= 201 - 15)).sum()
    return f"links to {near_count} of 30 near peers and {len(distances) - near_count} far"


def get_displayed_peer(page):
    """Return the id in the list, and that in the title of the last overlay panel."""
    title = find_elements(page, ".line")[-3].text
    return find_elements(page, "select")[0].get_attribute("value"), re.search(r"\d+", title)[0]


def test_selecting_a_peer_from_the_list_updates_the_overlay(open_report, ring_result):
    page = open_report(ring_result)
    links = find_elements(page, "[data-part=near]")[-1]
    initial_path = links.get_attribute("d")
    find_elements(page, "option")[7].click()
    assert find_elements(page, ".line")[-2].text == get_expected_subtitle(ring_result, 7)
    assert links.get_attribute("d") != initial_path


def test_clicking_a_peer_selects_it(open_report, ring_result):
    from selenium.webdriver import ActionChains

    page = open_report(ring_result)
    find_elements(page, "option")[50].click()
    marker_bounds = page.execute_script(
        "arguments[0].scrollIntoView({block: 'center'}); "
        "return arguments[0].getBoundingClientRect()",
        find_elements(page, "[data-part=peer]")[-1],
    )
    page.execute_script("const s = document.querySelector('select'); s.selectedIndex = 0")
    pointer = ActionChains(page)
    centre = (
        round(marker_bounds["x"] + marker_bounds["width"] / 2),
        round(marker_bounds["y"] + marker_bounds["height"] / 2),
    )
    pointer.w3c_actions.pointer_action.move_to_location(*centre).click()
    pointer.perform()
    assert find_elements(page, "select")[0].get_attribute("value") == "50"
    assert find_elements(page, ".line")[-2].text == get_expected_subtitle(ring_result, 50)


def test_charts_are_exported_as_svg_and_png(open_report, ring_result, tmp_path):
    from selenium.webdriver.support.wait import WebDriverWait

    page = open_report(ring_result)
    download_options = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", download_options)
    find_elements(page, "option")[7].click()
    stems = ("overlay", "link-probability-by-distance")
    for stem in stems:
        for extension in ("svg", "png"):
            find_elements(page, f"[data-stem={stem}] [data-save={extension}]")[0].click()
            file = tmp_path / f"{stem}.{extension}"
            WebDriverWait(page, 60, 0.05).until(lambda _, f=file: f.exists() and f.stat().st_size)
        svg = ElementTree.parse(tmp_path / f"{stem}.svg").getroot()
        assert "peers=201" in "".join(svg.itertext())
        png = (tmp_path / f"{stem}.png").read_bytes()
        assert png.startswith(b"\x89PNG") and len(png) > 30_000
        assert struct.unpack(">I", png[16:20])[0] == 3 * int(svg.get("width"))
    assert get_expected_subtitle(ring_result, 7) in (tmp_path / "overlay.svg").read_text("utf-8")


def test_markup_in_names_and_ids_is_escaped(open_report, markup_result, markup):
    page = open_report(markup_result)
    find_elements(page, "option")[3].click()
    assert find_elements(page, "h1")[0].text == markup
    assert page.title.startswith(markup)
    assert "Peer <img src=x onerror=window.ran=3>" in find_elements(page, ".line")[0].text
    for text in ("<b>load</b>", "<i>early</i>", markup[:40]):
        assert text in page.execute_script("return document.body.textContent")
    assert find_elements(page, "img, b, i") == []
    assert page.execute_script("return window.ran") is None


def test_hovering_shows_an_escaped_tooltip(open_report, build_sweep, markup):
    from selenium.webdriver import ActionChains

    varied = {"rule": ["<b>old</b>", "new"], "size": [1, 2]}
    errors = {"<b>old</b>": 0.5, "new": 0.25}
    sweep = build_sweep(
        varied, lambda rule, _, seed: errors[rule] if seed < 3 else None, name=markup
    )
    page = open_report(sweep)
    ActionChains(page).move_to_element(
        find_elements(page, ".role-mark > [aria-label]")[0]
    ).perform()
    assert find_elements(page, ".tooltip")[0].text == "<b>old</b> at 1: 0.5000 (0.5000 to 0.5000)"
    assert markup in find_elements(page, "pre")[0].text
    assert find_elements(page, "img, b") == []


@pytest.mark.parametrize("destination", ["about:blank", "#section-2"])
def test_list_and_overlay_agree_after_going_back(open_report, ring_result, destination):
    page = open_report(ring_result)
    find_elements(page, "option")[7].click()
    page.get(urljoin(page.current_url, destination))
    if destination.startswith("#"):
        find_elements(page, "option")[9].click()
    page.back()
    listed_peer, drawn_peer = get_displayed_peer(page)
    assert listed_peer == drawn_peer


def test_log_scale_and_data_table_work_by_keyboard(open_report, build_sweep):
    from selenium.webdriver import Keys

    page = open_report(build_sweep({"size": [1, 2]}, lambda size, seed: 100**size + seed))
    figure = find_elements(page, "figure")[0]
    assert "log scale" not in figure.text
    find_elements(figure, ".scale")[0].send_keys(Keys.ENTER)
    assert "error, log scale" in figure.text
    for keys in (Keys.TAB, Keys.TAB, Keys.TAB, Keys.ENTER, Keys.TAB):
        page.switch_to.active_element.send_keys(keys)
    assert "2 10,002 " in page.switch_to.active_element.text


def test_narrow_viewport_is_legible_and_worst_peers_are_selectable(open_report, faulty_result):
    from selenium.webdriver import Keys

    page = open_report(faulty_result)
    viewport = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", viewport)
    try:
        assert page.execute_script("return document.documentElement.scrollWidth") <= 390
        assert min(panel.rect["width"] for panel in find_elements(page, ".panel")) > 320
        assert find_elements(page, ".line")[0].rect["height"] >= 12
        buttons = find_elements(page, "[data-peer]")
        label_x = buttons[0].rect["x"]
        assert page.execute_script(
            "const table = arguments[0].closest('.scroll'); table.scrollLeft = 999; "
            "return table.scrollLeft",
            buttons[0],
        )
        assert buttons[0].rect["x"] == label_x
        assert len(buttons) == 10
        for button in buttons:
            button.send_keys(Keys.ENTER)
            assert get_displayed_peer(page) == (button.text, button.text)
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
