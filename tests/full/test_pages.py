"""The service's page and the report, in Chromium. Screenshots are left in target/screenshots."""

import reflectrec
from playwright.sync_api import expect


def test_a_session_is_built_and_answered_in_both_modes(page, url):
    page.goto(url)
    page.get_by_label("API key").fill("made-up")
    page.keyboard.press("Enter")
    page.get_by_label("Search titles").fill("tent 10")
    page.get_by_role("button", name="Tent no. 10", exact=True).first.click()
    expect(page.locator("#session li")).to_have_text(["Tent no. 10"])
    for mode in ("fast", "deep"):
        expect(page.locator(f"#{mode} li")).to_have_count(10, timeout=60_000)
        expect(page.locator(f"#{mode} li").first).to_contain_text("<svg onload")
    expect(page.locator("#deep-note")).not_to_contain_text("Fast mode answered")
    expect(page.locator("#hints li").first).to_contain_text("mean reward")
    page.get_by_label("User id").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#profiles li")).to_contain_text(["7: Likes"])
    expect(page.locator("#deep li")).to_have_count(10, timeout=60_000)
    assert page.locator("[onload]").count() == 0
    page.screenshot(path="target/screenshots/service.png", full_page=True)


def test_the_report_draws_its_charts(page, events, items, tmp_path):
    results = reflectrec.evaluate(
        events, items, methods=["auto", "gru4rec"], llm=None, encoder="none", progress=False
    )
    results.save(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figcaption")).to_contain_text(["Accuracy against cost", "Learning curves"])
    expect(page.locator("body")).to_contain_text("<svg onload")
    assert page.locator("[onload]").count() == 0 and "NaN" not in page.content()
    page.screenshot(path="target/screenshots/report.png", full_page=True)
