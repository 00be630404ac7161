"""The report: one HTML file that needs no network."""

import base64
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import jinja2
import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.base.keys import hide_keys
from simulator.analysis import wording
from simulator.analysis.cautions import cautions
from simulator.analysis.frame import Frame
from simulator.analysis.missing_text import failure_cause
from simulator.analysis.reading.hidden_keys import without_keys
from simulator.analysis.reading.run_data import RunData
from simulator.report import charts
from simulator.report.agents import agents_section
from simulator.report.asset_files import EPISODE_SCRIPTS, assets
from simulator.report.beliefs import beliefs_section
from simulator.report.codes import codes_section
from simulator.report.comparisons import comparisons_section
from simulator.report.elements import MOST_ROWS_SHOWN, Figure, Section
from simulator.report.episode_browser import as_json, sample
from simulator.report.factorial import factorial_section, robustness_section
from simulator.report.hypotheses import hypotheses_section
from simulator.report.leaderboard import leaderboard_section
from simulator.report.persona_groups import groups_section
from simulator.report.play_charts import play_section
from simulator.report.roles import roles_section
from simulator.report.sweeps import sweeps_section
from simulator.ui.paths import written_aside
from simulator.ui.terminal import printable

_MOST_LISTED = 6
_MOST_CELLS_SHOWN = 4000
_FIGURE_BYTES = 9 << 20
_SECTIONS = {
    "Leaderboard": leaderboard_section,
    "Effects and means": comparisons_section,
    "Factors": factorial_section,
    "Robustness": robustness_section,
    "Codes": codes_section,
    "Groups": groups_section,
    "Roles and teams": roles_section,
    "Play": play_section,
    "Agents": agents_section,
    "Hypotheses": hypotheses_section,
    "Beliefs": beliefs_section,
    "Sweeps": sweeps_section,
}


def write_report(data: RunData, path: Path) -> Path:
    if not data.episodes.num_rows:
        raise InputError(f"{data.folder} holds no finished episode yet.")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page, so its name must end in .html, unlike {path}.")
    page = render_report(data)
    with written_aside(path) as draft:
        draft.write_text(page, encoding="utf-8", newline="\n")
    return path


def render_report(data: RunData, is_served: bool = False) -> str:
    """Return the page. Served by `mindmeet view`, it leaves the episodes to the view's own list."""
    frame = data.frame
    with charts.styled():
        built = {name: make(frame) if frame.ok.any() else Section() for name, make in _SECTIONS.items()}
    # Without a moderator to judge, the agents are what a run is about.
    answer_order = sorted(
        built, key=lambda name: name not in ("Leaderboard", "Agents") or "moderator" in frame.axes.varying
    )
    sections, exports, left_out = _fit_figures({name: built[name] for name in answer_order})
    embedded, sampling = ({}, "") if is_served else sample(data)
    script = assets(*EPISODE_SCRIPTS, "embedded.js", "report.js")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["plain"] = lambda text: printable(hide_keys(text))
    return environment.from_string(assets("report.html")).render(
        title=", ".join(folder.name for folder in data.episodes_by_folder),
        scope=_scope(frame),
        answers=[answer for name in answer_order for answer in built[name].answers],
        cautions=[*cautions(frame), *failure_cause(frame), *_data_cautions(data), *left_out],
        sections=sections,
        rows_shown=lambda table: min(MOST_ROWS_SHOWN, _MOST_CELLS_SHOWN // len(table.cells[0])),
        sampling=sampling,
        data=as_json({**embedded, "exports": without_keys(exports)}),
        style=assets("report.css", "episodes.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _fit_figures(
    built: dict[str, Section],
) -> tuple[dict[str, list[tuple[str, Figure]]], dict[str, dict[str, str]], list[str]]:
    """Return the figures that fit, by section and file name, their exported tables, and a warning if some did not."""
    sections: dict[str, list[tuple[str, Figure]]] = {}
    exports: dict[str, dict[str, str]] = {}
    size = dropped = 0
    for section, content in built.items():
        for figure in content.figures:
            table = figure.table
            files = {"csv": table.csv(), "tex": table.latex(figure.title, figure.caption)} if table else {}
            cost = len(figure.svg or "") + 2 * sum(map(len, files.values()))
            if size + cost > _FIGURE_BYTES:
                dropped += 1
                continue
            size += cost
            name = f"{len(exports) + 1}-{re.sub('[^a-z0-9]+', '-', figure.title.lower())[:60].strip('-')}"
            sections.setdefault(section, []).append((name, figure))
            exports[name] = files
    warnings = [f"To keep it small, this file leaves out {wording.counted(dropped, 'figure')}."] if dropped else []
    return sections, exports, warnings


def _scope(frame: Frame) -> str:
    def listed(noun: str, names: list[str]) -> str:
        names = list(dict.fromkeys(names))
        more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
        return f" {noun}{'s' if len(names) > 1 else ''}: {', '.join(names[:_MOST_LISTED])}{more}." if names else ""

    arms = frame.arms
    models = [model for arm in arms for key, model in arm.settings.items() if key.endswith(".model")]
    has_people = any("human" in (*arm.players, arm.moderator) for arm in arms)
    no_model = (
        " No language model took part." if has_people else " Every agent was scripted: no language model took part."
    )
    return (
        f"{wording.counted(len(frame), 'episode')} in {wording.counted(len(arms), 'arm')}, over "
        f"{wording.counted(len(set(frame.seed.tolist())), 'seed')}."
        + listed("Game", [arm.scenario for arm in arms])
        + listed("Player", [player for arm in arms for player in arm.players])
        + listed("Moderator", [arm.moderator for arm in arms if arm.moderator != "none"])
        + (listed("Model", models) or no_model)
    )


def _data_cautions(data: RunData) -> Iterator[str]:
    if data.repeats:
        repeats = wording.counted(data.repeats, "episode")
        yield f"More than one folder holds {repeats}. Each counts once, from the first."
    moves = data.read("moves", ["episode", "delegated"])
    if count := pc.sum(moves["delegated"]).as_py():
        were = "were" if count > 1 else "was"
        maker = "a moderator, mediator or contract"
        yield f"{count:,} of the {len(moves):,} moves {were} made by {maker}, for players that agreed."
