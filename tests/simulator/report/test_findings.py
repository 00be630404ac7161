"""There is one list of findings, which every output shows and to which one new file adds."""

import html
import re
import subprocess
import sys
import textwrap

import pytest

from simulator.report import findings, sections
from simulator.report.view.interim import InterimAnalysis
from simulator.report.view.watched_run import WatchedRun
from simulator.workflows.exporting.methods import methods
from tests.conftest import ONE_MOVE, ROOT
from tests.simulator.report.test_report import Page

# What the module's own docstring tells a newcomer to write.
EXAMPLE = textwrap.dedent(findings.__doc__.partition("Nothing else lists them:\n")[2])


def flat(text):
    return " ".join(text.split())


def outputs(results):
    """The words of the terminal, the report, the view and the methods."""
    page = re.sub(r"(?s)<(script|style|svg).*?</\1>|<.*?>", " ", Page(results).source)
    view = [
        " ".join([part["title"], *map(" ".join, part["cells"]), *part["sentences"]])
        for part in InterimAnalysis(WatchedRun(results.folder)).current().tables
    ]
    texts = {"terminal": str(results), "report": html.unescape(page), "view": " ".join(view)}
    return {name: flat(text) for name, text in (texts | {"methods": methods(results._data)}).items()}


@pytest.fixture
def add_section(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "__path__", [*sections.__path__, str(tmp_path)])
    yield lambda source: (tmp_path / "speed.py").write_text(source)
    sys.modules.pop(f"{sections.__name__}.speed", None)


@pytest.mark.parametrize(
    ("also_in", "shown_in"),
    [(", also_in=Output.TERMINAL | Output.VIEW", {"report", "terminal", "view"}), ("", {"report"})],
)
def test_one_new_file_adds_a_section_where_it_says(play, add_section, also_in, shown_in):
    add_section(EXAMPLE.replace(", also_in=Output.TERMINAL | Output.VIEW", also_in))
    results = play(players="grim", set=ONE_MOVE)
    texts = outputs(results)
    for words in ("How many calls did it take? It took 0.", "Calls an episode", "mean all 1 0 1 seed 0.00"):
        assert {name for name, text in texts.items() if words in text} >= shown_in
    assert {name for name, text in texts.items() if "It took" in text or "Calls an episode" in text} == shown_in
    assert re.search(r"<h2 [^>]*>Speed</h2>", Page(results).source)


def test_every_output_gives_the_same_figures_verdicts_and_cautions(play):
    def shaky(view):
        assert view.rng.random() > 0.02
        return view.actions[view.rng.random() < 0.3]

    sweep = {"rounds": [2, 4], "moderator": ["none", "placebo"]}
    results = play(players=[shaky, "random"], seeds=9, sweep=sweep, contrasts="rounds: 4 - 2")
    texts, effects = outputs(results), results.effects("u_star_normalised", "rounds").to_pylist()
    found = [each for _, each in findings.findings(results._frame, findings.Output.VIEW)]
    table = next(each.table for each in found if each.title == "Effect of rounds on normalised U*")
    assert table.data.to_pylist() == effects and any(row["failed"] for row in effects)
    for row in table.cells[1:]:
        assert all(flat(" ".join(row)) in texts[name] for name in ("terminal", "report", "view"))
        assert f"{row[0]} ({row[-1]})" in texts["methods"]
    assert all("failed, and no mean includes a failure" in text for text in texts.values())
    assert "The planned contrasts were rounds: 4 - 2." in texts["methods"]
    # Below its table of arms, the terminal has no row that the report lacks.
    rows = [flat(line) for line in str(results).partition("\n\n")[2].splitlines() if "  " in line.strip()]
    assert len(rows) > 20 and [row for row in rows if row not in texts["report"]] == []


@pytest.mark.slow
def test_printing_results_does_not_import_matplotlib(play):
    folder = play(players=["grim", "random"], round_robin=True, seeds=2, sweep={"rounds": [1, 2]}).folder
    script = f"import sys, mindmeet; print(mindmeet.load({str(folder)!r})); assert 'matplotlib' not in sys.modules"
    printed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True, text=True)
    assert "Agents by mean payoff" in printed.stdout
