"""Every output marks imported play, and says nothing of it that is only true of our own runs."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import opened
from tests.logs_of_people import imported, two_conditions
from tests.viewing import viewed

ONLY_OF_RUNS = re.compile(r"seed|\bpaired|\bpairs|prompt|scripted|cost|spent|token|rating|fallback|Person-", re.I)


@pytest.fixture
def results(tmp_path):
    rows = two_conditions(sex="f")
    for row in rows[::7]:
        row["sex"] = "m"
    rows[-1]["action"] = rows[-2]["other_action"] = ""
    return imported(tmp_path / "log", rows)


def test_the_terminal_the_transcript_and_the_methods(results, cli, tmp_path):
    last = next(episode for episode in results if episode.u_star is None)
    assert cli("export", results.folder, "--format", "methods", "--out", tmp_path / "methods.txt")[0] == 0
    printed, methods = " ".join(str(results).split()), (tmp_path / "methods.txt").read_text()
    transcript = cli("show", results.folder, last.episode)[1]
    for text in (printed, methods, transcript):
        assert "Imported play" in text
        assert not ONLY_OF_RUNS.findall(text)
    for text in (printed, methods):
        assert "The independent unit is the subject, of which the log has 16." in text
        assert "Missed or unknown: 1 move." in text
    assert "Player 0: subject 16" in transcript
    assert "135 moves of 16 subjects" in printed
    assert re.search(r"high \(0\.\d+, 95% interval 0", methods)
    assert "Player 0 has no choice on record\n" in transcript
    assert "Totals: unknown." in transcript


def test_a_wrong_column_is_refused(results, cli):
    assert "Did you mean 'sex'?" in cli("report", results.folder, "--by", "sexx")[2]
    assert "no values of session" in cli("view", results.folder, "--unit", "session")[2]


@pytest.mark.slow
def test_the_report_and_the_view(results, cli):
    flags = ["--by", "condition", "--by", "sex", "--contrast", "condition: high - low"]
    assert cli("report", results.folder, *flags)[0] == 0
    with opened(results.folder / "report.html") as page:
        assert_is_of_a_log(page)
        expect(page.locator("#answers")).to_contain_text(re.compile(r"lower for low.*by sex.*high - low is \+", re.S))
    with viewed(results.folder) as address, opened(address) as page:
        assert_is_of_a_log(page)


def assert_is_of_a_log(page):
    expect(page.locator("main")).to_contain_text("Differences from condition=high", timeout=30_000)
    expect(page.locator("#count")).to_contain_text("32 episodes")
    expect(page.locator("header")).to_contain_text("Imported play")
    assert not ONLY_OF_RUNS.findall(page.locator("body").inner_text())
    page.locator("#filter-who").fill("1")
    page.locator("#filter-who").blur()
    expect(page.locator("#count")).to_have_text("2 episodes")
    expect(page.locator("#list")).to_contain_text("subject 1 / recorded")
    page.locator("#list td a").first.click()
    expect(page.locator("#view")).to_contain_text("Imported play")
    assert not ONLY_OF_RUNS.findall(page.locator("#browser").inner_text())
