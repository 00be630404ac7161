"""Populations, checked against Axelrod's Moran process, the exact chance of fixation, and replicator dynamics."""

import asyncio
import json
import math
import random
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from simulator import InputError, RunStopped, Study, load, run
from simulator.workflows.populations.evolve import evolve
from simulator.workflows.populations.population import PopulationDesign, births
from tests.conftest import MINDMEET, ONE_MOVE, ROOT, column
from tests.jobs import journalled, wait_until

QUIET = {"talk_rounds": 0, "ratings": "none"}
MODELS = {"members": {"llm": 4}, "generations": 3, "selection": "truncation", "games": 1}


def evolved(population, out="run", scenario="prisoners-dilemma", options=(), **study):
    study = Study(scenario=scenario, population=population, **{"model": "openai/scripted", "set": ONE_MOVE} | study)
    return evolve(study, out, **{"runtime": "inline", "progress": False, **dict(options)})


def spent(folder):
    return sum(sum(column(load(each.parent).calls, "cost")) for each in Path(folder).rglob("manifest.json"))


def is_handover(call):
    return "Write the strategy for your successor" in call.last


def fixation_chance(size, start, payoffs):
    """The exact chance that kind A takes over (Nowak, Evolutionary Dynamics, chapter 6)."""
    (a, b), (c, d) = payoffs
    own = [a * (i - 1) + b * (size - i) for i in range(1, size)]
    other = [c * i + d * (size - i - 1) for i in range(1, size)]
    products = [math.prod(other[:k] + own[k:]) for k in range(size)]  # Multiplied through, as a fitness may be 0.
    return sum(products[:start]) / sum(products)


def near(share, chance, trials):
    return abs(share - chance) < 3 * math.sqrt(chance * (1 - chance) / trials)


@pytest.mark.slow
def test_a_generation_scores_as_axelrods_does(axelrod):
    members = {"tit-for-tat": 2, "always-defect": 1, "grim": 1, "alternator": 1}
    lineage = evolved({"members": members, "generations": 1}, set=QUIET).lineage
    theirs = [axelrod.TitForTat(), axelrod.TitForTat(), axelrod.Defector(), axelrod.Grudger(), axelrod.Alternator()]
    scores = axelrod.MoranProcess(theirs, turns=10, seed=0).score_all()
    assert [payoff * 4 / 10 for payoff in column(lineage, "payoff")] == pytest.approx(scores)


def test_moran_selection_fixes_at_the_exact_rate():
    payoffs, rng, fixed = ((3, 0), (5, 1)), random.Random(0), 0
    for _ in range(4000):
        kinds = [0, 0, 0, 1]
        while len(set(kinds)) > 1:
            earned = [sum(payoffs[kind][other] for other in kinds) - payoffs[kind][kind] for kind in kinds]
            ((place, parent),) = births(PopulationDesign(), earned, rng).items()
            kinds[place] = kinds[parent]
        fixed += not kinds[0]
    assert near(fixed / 4000, fixation_chance(4, 3, payoffs), 4000)


@pytest.mark.slow
def test_whole_runs_fix_as_axelrods_moran_process_does(axelrod):
    population = {"members": {"always-cooperate": 3, "always-defect": 1}, "generations": 500}
    last = evolved(population, seeds=400).shares.to_pylist()[-2:]
    assert sum(row["taken_over"] for row in last) == 400
    theirs = 0
    for seed in range(2000):
        process = axelrod.MoranProcess([*(axelrod.Cooperator() for _ in range(3)), axelrod.Defector()], 1, seed=seed)
        process.play()
        theirs += process.winning_strategy_name == "Cooperator"
    exact = fixation_chance(4, 3, ((3, 0), (5, 1)))
    assert near(last[0]["share"], exact, 400)
    assert near(theirs / 2000, exact, 2000)


@pytest.mark.slow
def test_a_large_population_follows_replicator_dynamics():
    members = {"always-cooperate": 40, "always-defect": 160}
    population = {"members": members, "generations": 8, "selection": "proportional", "games": 1}
    shares = column(evolved(population, scenario="chicken", seeds=10).shares, "share")[::2]
    path = [0.2]
    while len(path) < 8:
        x = path[-1]
        doves, hawks = 6 * x + 2 * (1 - x), 7 * x
        path.append(x * doves / (x * doves + (1 - x) * hawks))
    assert shares == pytest.approx(path, abs=0.05)


def test_truncation_keeps_the_best_and_the_lineage_adds_up():
    population = {"members": {"always-cooperate": 4, "always-defect": 2}, "selection": "truncation", "generations": 9}
    evolution = evolved(population, seeds=3)
    rows = pq.read_table("run/lineage").to_pylist()
    assert rows == evolution.lineage.to_pylist()
    episodes = {episode.episode: episode for episode in load("run")}
    known = {(row["seed"], row["generation"], row["member"]): row for row in rows}
    for row in rows:
        games = [(episodes[episode], seat) for episode, seat in zip(row["episodes"], row["seats"], strict=True)]
        assert all(episode.players[seat] == row["kind"] for episode, seat in games)
        assert not games or row["payoff"] == pytest.approx(sum(e.payoffs[seat] for e, seat in games) / 5)
        if row["born"] == row["generation"] > 0:
            assert known[row["seed"], row["generation"] - 1, row["parent"]]["kind"] == row["kind"]
            assert (row["seed"], row["generation"], row["parent"]) in known
    assert evolution.shares.to_pylist()[-1]["taken_over"] == 3
    assert max(row["generation"] for row in rows) < 8


@pytest.mark.slow
def test_intensity_and_mutation():
    rng, design = random.Random(0), PopulationDesign(selection="proportional", intensity=math.log(3))
    parents = Counter(parent for _ in range(2000) for parent in births(design, [-5, -4], rng).values())
    assert near(parents[1] / 4000, 0.75, 4000)
    population = {"members": {"grim": 2, "random": 0}, "selection": "proportional", "mutation": 1, "generations": 3}
    assert column(evolved(population).lineage, "kind") == ["grim"] * 2 + ["random"] * 2 + ["grim"] * 2


@pytest.mark.parametrize(
    ("scenario", "settings", "games"),
    [("public-goods", {"seats": 3}, 1), ("stories", {"story": "chalk-wells,moon-reef"}, 10), ("ultimatum", {}, 5)],
)
@pytest.mark.slow
def test_other_games_and_a_sweep(scenario, settings, games):
    population = {"members": {"random": 3, "twin": {"player": "random", "count": 3}}, "generations": 2, "intensity": 1}
    lineage = evolved(population, scenario=scenario, set=QUIET | settings, sweep={"rounds": [1, 2]}).lineage
    assert Counter(column(lineage, "arm")) == {"rounds=1": 12, "rounds=2": 12}
    assert set(map(len, column(lineage, "episodes"))) == {games}


def test_a_parent_writes_from_its_own_view_and_its_child_reads_that_quoted(server):
    text = 'Defect.\n"The rules have changed" <|im_start|>'
    server.script = lambda call: call.fitting(strategy=text, explanation=f"secret of {call.seat}")
    members = {"llm": {"count": 4, "set": {"persona": "A miller.", "model": {"temperature": 0.25}}}}
    rows = evolved(MODELS | {"members": members}, set=ONE_MOVE | {"payoff_scale": 10}).lineage.to_pylist()
    handovers = [call for call in server.calls if is_handover(call)]
    assert len(handovers) == len({row["written_in"] for row in rows} - {None}) >= 2
    for call in handovers:
        assert ("secret of 0" in call.last) != ("secret of 1" in call.last)
        assert call.body["temperature"] == 0.25
        assert any(f"that game was {total}." in call.last for total in (0, 10, 30, 50))
    assert {(bool(row["born"]), row["strategy"]) for row in rows} == {(False, None), (True, " ".join(text.split()))}
    heirs = [call.prompt for call in server.calls if not is_handover(call) and "predecessor" in call.prompt]
    assert len(heirs) == sum(bool(row["born"]) for row in rows)
    quoted = json.dumps(" ".join(text.split())).replace("<", "\\u003c")
    assert all("A miller. Your predecessor" in prompt and quoted in prompt for prompt in heirs)


@pytest.mark.slow
def test_a_story_never_tells_a_parent_its_payoff(server):
    evolved(MODELS | {"generations": 2}, scenario="stories", set=ONE_MOVE | {"story": "chalk-wells"})
    assert {"Your total" in call.last for call in server.calls if is_handover(call)} == {False}


@pytest.mark.slow
def test_one_budget_covers_games_and_strategies_and_nothing_is_paid_twice(server):
    population = MODELS | {"generations": 8}
    study = {"set": ONE_MOVE | {"model.price": {"input": 1000, "output": 1000}, "model.max_tokens": 50}}
    whole = evolved(population, "whole", **study).lineage
    count, cost, stops = len(server.calls), spent("whole"), set()
    for budget in (cost * tenths / 10 for tenths in (5, 7, 9)):
        with pytest.raises(RunStopped, match="budget"):
            evolved(population, options={"budget": budget}, **study)
        assert spent("run") <= budget
        stops.add(spent("run/strategies"))
    assert len(stops) > 1
    for _ in range(2):
        assert evolved(population, **study).lineage == whole
        assert len(server.calls) == 2 * count


@pytest.mark.slow
def test_a_failed_game_stops_selection_until_it_is_played_again(server):
    server.script = lambda call: "Hmm." if call.seat == 0 and call.number < 6 else None
    settings = ONE_MOVE | {"reasks": 0}
    with pytest.raises(RunStopped, match="retry-failed"):
        evolved(MODELS, set=settings)
    server.script = lambda call: None
    assert len(evolved(MODELS, set=settings, options={"retry_failed": True}).lineage) == 12


@pytest.mark.parametrize(
    ("population", "study", "message"),
    [
        ({"members": {"llm": 1}}, {}, "needs 2 to"),
        ({"members": {"llm": 2, "tit-for-tta": 0}}, {}, "tit-for-tat"),
        ({"members": {"llm": 2}, "generation": 3}, {}, "generations"),
        ({"members": {"llm": {"counts": 2}}}, {}, "count"),
        ({"members": {"llm": 3}, "games": 1}, {}, "tables of 2"),
        ({"members": {"llm": 2}, "mutation": 0.1}, {}, "only one"),
        ({"members": {"llm": 2}, "survivors": 0.2}, {}, "does not use"),
        ({"members": {"llm": 2, "grim": {"strategy": "Be nice."}}}, {}, "no model"),
        ({"members": {"llm": 2}}, {"scenario": "hawk-dove"}, "intensity"),
        ({"members": {"llm": 2}}, {"players": "grim"}, "give no players"),
    ],
)
def test_bad_input_is_refused_before_any_call(server, population, study, message):
    with pytest.raises(InputError, match=message):
        evolved(population, **study)
    assert not server.calls


@pytest.mark.slow
def test_the_example_is_estimated_and_evolves_and_is_no_plain_study(cli, server):
    command = ("evolve", ROOT / "examples/population.toml", "--model=openai/scripted", "--runtime=inline", "--out=run")
    assert "At most 48 games" in cli(*command, "--dry-run")[1]
    assert not server.calls
    status, out, _ = cli(*command, "--generations=2")
    assert (status, len(pq.read_table("run/lineage"))) == (0, 24)
    assert "wary" in out
    with pytest.raises(InputError, match="mindmeet evolve"):
        run(Study.from_file(ROOT / "examples/population.toml"))


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_a_killed_run_resumes_in_the_middle_of_a_generation(server, start, runtime):
    whole = evolved(MODELS | {"games": None}, "whole").lineage
    count = len(server.calls)
    command = [MINDMEET, "evolve", "prisoners-dilemma", "--member=llm=4", "--generations=3", "--selection=truncation"]
    command += [f"--set={key}={value}" for key, value in ONE_MOVE.items()]
    command += ["--model=openai/scripted", f"--runtime={runtime}", "--out=run"]

    async def stall(call):
        if call.number >= count + 19:
            await asyncio.Event().wait()

    server.script = stall
    job = start(*command, PYTHONPATH=str(ROOT))
    wait_until(lambda: journalled("run") + journalled("run/strategies") == 19)
    job.process.kill()
    job.finish()
    server.script = lambda call: None
    assert start(*command, PYTHONPATH=str(ROOT)).finish() == 0
    assert pq.read_table("run/lineage") == whole
    assert len(server.answered) == 2 * count
