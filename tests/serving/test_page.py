"""The page, in a real browser against a real server."""

import os
import shutil

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from nigra.models import IRTLED

SCORES = dict(zip((f"updrs_{n}" for n in range(18, 32)), [1, 1, 12, 2, 4, 2, 1, 2, 3, 0, 1, 1, 0, 1], strict=True))
HEADER = ",".join(SCORES)
ROW = ",".join(map(str, SCORES.values()))


@pytest.fixture(scope="module")
def site(grip_study, serving):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    workspace = grip_study(5, lambda person, year: 10 * person + year).path.parent.parent
    with serving(workspace) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser, str(client.base_url), (workspace / "token").read_text()


@pytest.fixture
def page(site):
    browser, url, token = site
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.set_default_timeout(60_000)
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", complaints.append)
    assert page.goto(url).status == 401
    page.fill("#token", token)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("#age")).to_be_focused()
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(address.startswith((url, "data:")) for address in requested)
    assert not complaints
    page.close()


def press(page, keys):
    for key in keys:
        page.keyboard.press("Tab" if key == "\t" else key)


def type_and_send(page, keys):
    press(page, keys)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def upload(page, text):
    page.set_input_files("[name=file]", {"name": "exams.csv", "mimeType": "text/csv", "buffer": text.encode()})
    with page.expect_navigation():
        page.click("[name=upload]")


def downloaded(page):
    with page.expect_download() as download:
        page.click("text=Download as CSV")
    return pl.read_csv(download.value.path())


def assert_is_the_models_answer(page):
    table = downloaded(page)
    expected = IRTLED.published().forecast_exam(SCORES, 60, range(0, 121, 3))
    assert table.filter(quantity="LEDD, mg")["estimate"].to_list() == pytest.approx(expected["median"].to_list())
    expect(page.locator("#forecast tr").last).to_contain_text(f"{expected['median'][-1]:.0f}")
    # The paper's first scenario has this tremor percentile.
    assert table.filter(quantity="Tremor severity")["percentile"].item() == pytest.approx(83.66, abs=0.5)


@pytest.mark.parametrize("keys", ["60\t1112\t24\t212301101", "\t".join(["60", *ROW.split(",")])])
def test_totals_from_the_keyboard_alone(page, keys):
    type_and_send(page, keys)
    assert_is_the_models_answer(page)


def test_ratings_from_the_keyboard_alone(page):
    with page.expect_navigation():
        page.click("text=enter all 27 ratings")
    expect(page.locator("#age")).to_be_focused()
    type_and_send(page, "60\t11" + "04422" + "11" + "01111" + "11" + "10" + "11" + "21" + "01101")
    assert_is_the_models_answer(page)


def test_a_wrong_entry_is_named_at_once_and_nothing_typed_is_lost(page):
    press(page, "6\t17")
    expect(page.locator("#updrs_19")).to_be_focused()
    expect(page.get_by_role("alert")).to_have_text("Enter a whole number from 0 to 4.")
    type_and_send(page, '"><b>')
    expect(page.get_by_role("alert")).to_contain_text(["Age: enter a number", "19. Facial expression"])
    expect(page.locator("#updrs_19")).to_have_value('7"><b>')
    expect(page.locator("#result")).to_have_count(0)


def test_one_uploaded_exam(page):
    upload(page, f"Age,{HEADER}\n60,{ROW}\n".replace(",", ";"))
    assert_is_the_models_answer(page)


def test_serial_exams_and_doses_sharpen_the_forecast(page):
    rows = [f"0,60,untreated,0,0.5,{ROW}", f"1,61,,900,0.5{',' * 14}", f"2,62,OFF,950,0.5,{ROW.replace('12', '0')}"]
    upload(page, f"years,age,med_state,ledd,treatment_start_years,{HEADER}\n" + "\n".join(rows) + "\n")
    expect(page.locator("#result img")).to_have_count(3)
    table = downloaded(page)
    first, second = table.filter(quantity="Tremor severity")["estimate"]
    assert second < first - 1
    alone = IRTLED.published().forecast_exam(SCORES, 60.5, [24])
    assert table.filter(months_of_treatment=24)["estimate"].item() > alone["median"].item() + 150


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"age,{HEADER}\n60,9{ROW[1:]}\n", "Line 2: updrs_18: not on its scale"),
        (f"age,{HEADER}\n60,{ROW}\n60,2{ROW[1:]}\n", "Give each exam its years"),
        (f"participant_id,age,{HEADER}\na,60,{ROW}\nb,60,{ROW}\n", "more than one person"),
        (f"age,med_state,{HEADER}\n60,on,{ROW}\n", "No exam is untreated or OFF"),
        ("a,b\n1,2\n", "needs a header"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(page, text, message):
    upload(page, text)
    expect(page.get_by_role("alert")).to_contain_text(message)


def test_the_cookie_opens_only_the_page(page, site):
    assert page.goto(f"{site[1]}/models").status == 401
    page.goto(site[1])


def test_a_persons_report_is_asked_for_with_the_id_in_no_address_or_title(page, site):
    page.click("text=One person's report")
    page.fill("#id", '"><b>P9')
    type_and_send(page, "")
    expect(page.get_by_role("alert")).to_contain_text("Nobody in the warehouse")
    expect(page.locator("#id")).to_have_value('"><b>P9')
    page.fill("#id", "P3")
    with page.expect_navigation() as navigation:
        page.keyboard.press("Enter")
    assert navigation.value.headers["cache-control"] == "no-store"
    expect(page.locator("h1")).to_have_text("Person bare:P3")
    expect(page.locator("#summary")).to_have_css("background-color", "rgb(243, 244, 246)")  # the policy allows styles
    assert page.locator("img").first.evaluate("image => image.naturalWidth") > 0
    assert page.url == f"{site[1]}/person"
    assert "P3" not in page.title()
