"""A person's seat in a real browser."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from simulator import load
from tests.conftest import ONE_MOVE, only
from tests.people import SHORT, host, table

pytestmark = pytest.mark.slow
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def visit():
    """Open links, each in a browser profile of its own. No page may fail, show a dialog or load from elsewhere."""
    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    incidents = []
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[rules])
        expect.set_options(timeout=30_000)

        def visit(link, *others, **device):
            page = browser.new_context(**device).new_page()
            own = ("/".join(link.split("/")[:3]) + "/", "data:", *others)
            for event in ("pageerror", "dialog"):
                page.on(event, lambda incident: incidents.append(str(incident)))
            page.on("console", lambda message: "Content Security" in message.text and incidents.append(message.text))
            page.on("request", lambda request: request.url.startswith(own) or incidents.append(request.url))
            page.goto(link)
            return page

        yield visit
    assert incidents == []


def test_one_person_on_a_phone_plays_one_at_a_keyboard_through_a_reload_and_a_kill(start, visit):
    Path("consent.txt").write_text(f"You may stop at any time. {MARKUP}")
    command = ("prisoners-dilemma", "--player", "human", *SHORT, "--consent", "consent.txt")
    command += ("--participant-param", "PID", "--completion-code", "C0DE", "--time-limit", "300")
    job, links = host(start, *command)
    phone, desktop = visit(f"{links[0]}?PID=ann", **PHONE), visit(f"{links[1]}?PID=bob")

    def press(*keys):
        for key in keys:
            desktop.keyboard.press(key)

    expect(desktop.locator("#consent")).to_contain_text(MARKUP)
    phone.get_by_role("button", name="I agree").tap()
    press("Tab", "Enter")
    for page in (phone, desktop):
        expect(page.locator("#rules")).to_contain_text("The game lasts 2 rounds")
    for page in sorted((phone, desktop), key=lambda page: page.title() != "Your turn"):
        expect(page.get_by_label("message")).to_be_visible()
        if page is phone:
            phone.get_by_label("message").fill(MARKUP)
            phone.get_by_role("button", name="Send").tap()
        else:
            press("Tab", "H", "i", "Tab", "Enter")
    expect(desktop.locator("#history")).to_contain_text("bold")
    expect(phone.locator(".mine")).to_have_text(MARKUP)
    assert [page.locator("img, b").count() for page in (phone, desktop)] == [0, 0]

    phone.get_by_role("button", name="J", exact=True).tap()
    expect(phone.get_by_role("status")).to_contain_text("Waiting")
    phone.reload()
    expect(phone.locator(".mine").last).to_have_text("J")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    expect(desktop.get_by_role("timer")).to_contain_text("Time left")
    os.kill(job.process.pid, signal.SIGKILL)
    expect(desktop.get_by_role("alert")).to_contain_text("connection is lost")
    job, _ = host(start, *command)
    expect(desktop.get_by_role("alert")).to_be_empty()
    for number in (1, 2):
        expect(desktop.locator(".current")).to_contain_text(f"Round {number} of 2. Choose")
        press("Tab", "Enter")
    phone.get_by_role("button", name="J", exact=True).tap()

    for page in (phone, desktop):
        expect(page.locator("#code")).to_contain_text("C0DE")
    assert job.finish() == 0, job.err
    episode = only(load("run"))
    assert [move.label for move in episode.moves] == ["J", "F", "J", "F"]
    expect(phone.locator("#history > p").last).to_contain_text(f"(total {episode.payoffs[0]:g})")
    assert sorted(row["participant"] for row in table("participants")) == ["ann", "bob"]


def test_a_completion_code_that_is_an_address_is_where_the_page_goes(start, visit, server):
    server.pages["/complete"] = "thanks"
    address = f"{server.root}/complete?cc=C0DE"
    players = ("--player", "human", "--player", "grim", "--via", "browser")
    settings = [part for name, value in ONE_MOVE.items() for part in ("--set", f"{name}={value}")]
    _, (link,) = host(start, "stag-hunt", *players, *settings, "--completion-code", address)
    page = visit(link, server.root)
    page.clock.install()
    page.get_by_role("button", name="J", exact=True).click()
    expect(page.get_by_role("link", name="Finish the study")).to_have_attribute("href", address)
    expect(page.locator("#code")).to_be_hidden()
    page.clock.run_for(16_000)
    expect(page).to_have_url(address)


def test_the_studys_link_leads_to_a_seat_and_back_to_it_only_from_the_same_browser(start, visit):
    job, seats = host(start, "stag-hunt", "--player", "human", *SHORT, "--participant-param", "PID")
    link = job.process.stdout.readline().split()[-1].replace("=ID", "=ann")
    page = visit(link)
    for _ in range(2):
        expect(page.locator("#rules")).to_contain_text("You are Player 0")
        assert page.url == f"{seats[0]}?PID=ann"
        page.goto(link)
    expect(visit(link).get_by_role("alert")).to_contain_text("has a seat already")


def test_numbers_are_entered_in_fields_that_know_their_range(start, visit):
    game = ("ultimatum", "--set", "rounds=1", "--set", "talk_rounds=0", "--set", "ratings=none", "--via", "browser")
    job, (link,) = host(start, *game, "--player", "human", "--player", "random")
    page = visit(link, **PHONE)
    for offer in ("9999", "3"):
        page.get_by_role("spinbutton").fill(offer)
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("The game is over")
    assert job.finish() == 0, job.err
    assert only(load("run")).moves[0].amount == 3
