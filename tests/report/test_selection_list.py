"""The selection list, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import simlib
from simlib.errors import InputError
from tests.nucleus import nucleus

HOSTILE = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(2)>", "<!--", "a&amp;b"]
NAMES = {f"a{479 - k}": name for k, name in enumerate(HOSTILE)}
HERD = nucleus(1)
RECORDS = HERD.records.replace({"id": NAMES}).assign(owner="private", **{"<i>tag": "<b>x</b>"})
MODEL = {"pedigree": HERD.ungrouped.replace(NAMES), "id": "id", "trait": "weight", "fixed": "year"}


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium")):
        pytest.skip("there is no chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page(offline=True)


def test_the_list_sorts_filters_and_shows_identifiers_as_text(page, tmp_path):
    result = simlib.fit(RECORDS, **MODEL, show=["pen", "<i>tag"], out=tmp_path)
    table, faults = result.breeding_values.merge(RECORDS), []
    young = table[table["year"] == 2023]
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())

    def shown():
        return page.locator("#selection tbody td:nth-child(2)").all_text_contents()

    def ebv(ids):
        return table.set_index("id")["ebv"][ids].to_numpy()

    page.get_by_label("Filter year").fill("2023")
    assert ebv(shown()) == pytest.approx(young["ebv"].nlargest(25).to_numpy(), abs=0.01)
    page.get_by_role("button", name="EBV").click()
    assert ebv(shown()) == pytest.approx(young["ebv"].nsmallest(25).to_numpy(), abs=0.01)
    for _ in range(2):
        page.get_by_role("button", name="Show more").click()
    assert set(shown()) == set(young["id"]) > set(HOSTILE)
    page.get_by_label("Filter sex").fill("f")
    page.get_by_label("Filter pen").fill(">1")
    assert set(shown()) == set(young.query("sex == 'F' and pen > 1")["id"])
    for name in ("year", "sex", "pen"):
        page.get_by_label(f"Filter {name}").fill("")
    candidates = len(shown())
    page.get_by_label("Only animals without offspring").uncheck()
    assert candidates == (~MODEL["pedigree"]["id"].isin(MODEL["pedigree"][["sire", "dam"]].stack())).sum()
    assert "of 480 animals" in page.locator("#count").inner_text()
    assert not faults and page.locator("#selection :is(img, script, b, i)").count() == 0

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_column_that_was_not_asked_for_stays_out_of_the_report(tmp_path):
    simlib.fit(RECORDS, **MODEL, out=tmp_path)
    assert "private" not in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="--show colour"):
        simlib.fit(RECORDS, **MODEL, show="colour")
