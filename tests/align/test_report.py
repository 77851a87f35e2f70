"""Correcting poses by eye, in a real browser."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from mmcanon.canon import PoseRow, Verdict, read_poses
from mmcanon.cli import main
from mmcanon.files import read_csv
from mmcanon.geometry import Pose
from mmcanon.reports import Findings, Panel, Sample, save_alignment_page

ODD_NAMES = ["=1+1.png", "a \"b\"; 'c', d.png", "<img src=x onerror=alert(1)>.png", os.fsdecode(b"caf\xe9.png")]
# The page needs no network, so the browser gets none.
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1300,1500",
]


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root
    for flag in FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def find(within, selector):
    return within.find_element("css selector", selector)


def save(browser, folder):
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
    find(browser, "#save").click()
    file = folder / "anchors.csv"
    WebDriverWait(browser, 30, 0.05).until(lambda _: file.exists() and file.stat().st_size)
    assert browser.get_log("browser") == []
    return file


def angles(file):
    return {row.path: row.degrees for row in read_poses(file)}


def gap(first, second):
    return abs((first - second + 180) % 360 - 180)


def test_saved_anchors_turn_the_next_run_and_names_stay_text(browser, specimens, backbone, short_fit, tmp_path):
    source, out = shutil.copytree(specimens / "train", tmp_path / "moths"), tmp_path / "out"
    for name, file in zip(ODD_NAMES, sorted(source.rglob("*.png")), strict=False):
        file.rename(source / name)
    command = ["align", str(source), "--out", str(out), "--backbone", str(backbone), "--upright", "subject"]
    assert main(command) == 0
    before = angles(out / "poses.csv")
    browser.get((out / "report.html").as_uri())
    assert "Upright means a common pose of the subjects" in find(browser, "body").text
    figures = browser.find_elements("css selector", "[data-row]")[: len(before)]
    names = [find(figure, "bdi").text.replace("\\udce9", "\udce9") for figure in figures]
    assert sorted(names) == sorted(before)

    find(browser, "[data-turn='90']").click()
    for name, figure in zip(names, figures, strict=True):
        if find(figure, "[type=checkbox]").is_selected() != (name in ODD_NAMES):
            browser.execute_script("arguments[0].click()", find(figure, "[type=checkbox]"))
    anchors = save(browser, tmp_path / "first")
    assert b'"\'=1+1.png"' in anchors.read_bytes()
    assert angles(anchors).keys() == set(ODD_NAMES)
    assert all(gap(angle, before[name] + 90) < 0.01 for name, angle in angles(anchors).items())

    assert main([*command, "--anchors", str(anchors), "--overwrite"]) == 0
    after = angles(out / "poses.csv")
    assert np.median([gap(after[name], before[name] + 90) for name in before.keys() - ODD_NAMES]) < 20
    browser.get((out / "report.html").as_uri())
    assert angles(anchors).items() <= angles(save(browser, tmp_path / "second")).items()


def test_a_click_marks_what_should_point_up_and_boxes_keep_their_keys(browser, tmp_path):
    pixels = np.zeros((65, 65, 3), np.uint8)
    pixels[26:39, 46:59, 0] = 255  # the head, on the right of the aligned picture
    samples = {
        str(track): Sample((12, track), PoseRow(None, "", 30.0, 1.0, 0.1, None, mirror=track < 0), is_anchor=False)
        for track in (3, -1, 4, 5)
    }
    panels, poses = [Panel(pixels, beside=[pixels], path=name) for name in samples], Pose([0.5] * 4)
    parts = poses, poses, [], pixels, pixels, [], [], panels, samples, ("frame", "track"), {}, Verdict(None, "")
    save_alignment_page(tmp_path / "report.html", Findings("flies", *parts, "features", "photo", ""), "")
    browser.get((tmp_path / "report.html").as_uri())
    assert not find(browser, "#save").is_enabled()
    for row in (0, 1):
        dial = find(browser, f"[data-row='{row}'] .dial")
        webdriver.ActionChains(browser, duration=0).move_to_element_with_offset(dial, 40, 0).click().perform()
    find(browser, "[data-row='2'] [type=number]").send_keys(Keys.CONTROL, "a", Keys.NULL, "-100", Keys.TAB)
    find(browser, "[data-turn='180']").click()  # which leaves the mended ones as they are

    dial.screenshot(str(tmp_path / "dial.png"))
    shown = np.asarray(Image.open(tmp_path / "dial.png").convert("RGB").resize((65, 65)))
    assert shown[12, 32, 0] > 200 > shown[12, 32, 1]
    rows = read_csv(save(browser, tmp_path), ["frame", "track", "angle"])
    saved = [[row.number(column) for column in ("frame", "track", "angle", "mirror")] for row in rows]
    np.testing.assert_allclose(saved, [[12, 3, -60, 0], [12, -1, 120, 1], [12, 4, -100, 0]], atol=2)
    # Undoing the saved pose must do to the image what the page did to its aligned picture.
    for *_, angle, mirror in saved[:2]:
        further = Pose.from_degrees(angle, mirror=mirror).inverse() @ Pose.from_degrees(30, mirror=mirror)
        assert further.degrees.item() == pytest.approx(90, abs=2)
