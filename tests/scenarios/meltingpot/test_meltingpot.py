"""Melting Pot, on the real engine. Without `mindmeet install meltingpot` only the tests of plain logic run."""

import itertools
import random
import re
import sys
import types
from collections import Counter
from pathlib import Path

import pytest

from actors import Player
from actors.answers.reading import AnswerError
from scenarios.meltingpot.embodiment.perception import OTHER, SELF, Sight, atlas
from scenarios.meltingpot.engine import upstream
from scenarios.meltingpot.engine.engine import load_substrate
from scenarios.meltingpot.plans import FieldPlanSpec
from scenarios.meltingpot.players import background_bots
from scenarios.meltingpot.replay import animate, replayed
from scenarios.meltingpot.resource_game import ResourceGame
from scenarios.meltingpot.scenario import SCENARIOS
from scenarios.meltingpot.world import World
from simulator import InputError, RunStopped, Study, estimate, fork, load
from simulator.study.plan import plan
from tests.browser import opened
from tests.conftest import MINDMEET, ROOT, column, only, rows
from tests.server import error
from tests.viewing import viewed

RWS, ARENA, PD, KITCHEN = (
    f"meltingpot/{name}_"
    for name in (
        "running_with_scissors_in_the_matrix__repeated",
        "running_with_scissors_in_the_matrix__arena",
        "prisoners_dilemma_in_the_matrix__repeated",
        "collaborative_cooking__asymmetric",
    )
)
THROWS = ResourceGame(("rock", "paper", "scissors"), ((0, -10, 10), (10, 0, -10), (-10, 10, 0)))
DILEMMA = ResourceGame(("cooperate", "defect"), ((3, 0), (5, 1)))
engine = pytest.mark.skipif(not upstream.is_installed(), reason="needs `mindmeet install meltingpot`")


def steps(count, **settings):
    return {"max_steps": count, "bots": "scripted"} | settings


def plays(episode, seat):
    return "".join(move.action[0] for move in episode.moves if move.seat == seat)


def measure(episode, name):
    return next(row.value for row in episode.measures if row.name == name)


def test_without_the_engine_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr(upstream, "_package", lambda: None)
    status, _, err = cli("run", f"{RWS}6", "--player", "hm")
    assert (status, len(err.splitlines())) == (2, 1)
    assert "mindmeet install meltingpot" in err


def test_the_others_play_is_worked_out_from_reward_and_inventory():
    assert THROWS.reward((1, 5, 1), (5, 1, 1)) == pytest.approx(3.265, abs=1e-3)
    assert DILEMMA.reward((1, 6), (6, 1)) == pytest.approx(4.163, abs=1e-3)
    for mine, theirs in itertools.product([(1, 6), (4, 2), (3, 3)], itertools.product(range(1, 9), repeat=2)):
        assert sum(theirs) == 2 or DILEMMA.infer_play(mine, DILEMMA.reward(mine, theirs)) == DILEMMA.play(theirs)
    for mine, count in itertools.product([(1, 7, 1), (2, 1, 1), (1, 2, 6)], range(2, 10)):
        for theirs in set(itertools.permutations((count, 1, 1))):
            assert THROWS.infer_play(mine, THROWS.reward(mine, theirs)) in (THROWS.play(theirs), None)
            assert mine == (1, 2, 6) or THROWS.infer_play(mine, THROWS.reward(mine, theirs))
    assert THROWS.infer_play((2, 2, 2), 0) is None
    assert THROWS.infer_play((7, 1, 1), THROWS.reward((7, 1, 1), (1, 3, 4))) is None


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ('{"plan": [{"do": "move_to", "x": 1, "y": 2}, {"do": "wait", "x": 9, "y": 9}]}', "move_to(1,2); wait"),
        ('```json\n{"plan": [{"do": "hunt", "x": 2, "y": 2, "player": "2"}]}\n```', "hunt(2,2,2)"),
        ('{"plan": ["move_to(1, 1)", "look"]}', "move_to(1,1); look"),
        ('{"plan": [{"do": "move_to", "x": 2, "y": 2}]}', AnswerError("into a wall")),
        ('{"plan": [{"do": "move_to", "x": 1.5, "y": 2}]}', AnswerError("not a subgoal")),
        ('{"plan": [{"do": "hunt", "x": 40, "y": 2}]}', AnswerError("on the map")),
        ('{"plan": [{"do": "hunt", "x": 1, "y": 1, "player": 0}]}', AnswerError("not one of the others")),
        ('{"plan": [{"do": "__import__", "x": 1, "y": 1}]}', AnswerError("not one of move_to")),
        ('{"plan": [{"do": "move_to"}]}', AnswerError("needs an x and a y")),
        ('{"plan": []}', AnswerError("empty")),
        ('{"plan": "' + "look; " * 16 + 'look"}', AnswerError("the most is 16")),
        ("I would go north.", AnswerError('no readable "plan"')),
    ],
)
def test_a_plan_is_typed_and_checked(reply, read):
    spec = FieldPlanSpec(None, frozenset({(1, 1), (1, 2), (2, 1), (3, 3)}), [1, 2])
    if isinstance(read, str):
        assert spec.read(reply) == read
    else:
        with pytest.raises(AnswerError, match=str(read)):
            spec.read(reply)


@engine
def test_the_catalogue_is_upstreams_and_loads_no_tensorflow():
    configs = upstream.module("meltingpot.configs.scenarios").SCENARIO_CONFIGS
    substrates = {cls._name.rpartition("_")[0] for cls in SCENARIOS.values()}
    theirs = {f"meltingpot/{name}": len(c.roles) for name, c in configs.items() if c.substrate in substrates}
    assert {name: cls._players for name, cls in SCENARIOS.items()} == theirs
    assert Counter(background_bots.kind_without_networks(cls._name) for cls in SCENARIOS.values()) == {
        "scripted": 25,
        "stand-in": 6,
        "upstream": 1,
    }
    assert not {"tensorflow", "jax"} & set(sys.modules)


def true_sights(world, viewer):
    """From the engine's list of objects, with no picture and no template."""
    facing, found = world.engine.observation(viewer).facing, {}
    objects = [line.split() for line in world.engine.read("TRUTH").decode().split("\n") if "wait" not in line.lower()]
    # What lies on top of something else comes second.
    for state, x, y, turn in sorted(objects, key=lambda o: not re.match("player|cooking_pot|counter|resource", o[0])):
        cell, number = (int(x), int(y)), int(re.sub(r"\D", "", state) or 0)
        below = found.get(cell, Sight())
        if state.startswith("player"):
            who = SELF if number - 1 == viewer else OTHER if "Other" in sprite_names(world) else number - 1
            found[cell] = Sight("player", who, ("NESW".index(turn) - facing) % 4)
        elif state.startswith("resource_class") and below.kind != "player":
            found[cell] = Sight("resource", number - 1)
        elif state.startswith("cooking_pot"):
            found[cell] = Sight("pot", 3 if "cooked" in state else state.count("tomato"))
        elif state.startswith("loading_bar"):
            found[cell] = below._replace(progress=number)
        elif state == "ready" or state.startswith("resultIndicator"):
            found[cell] = below._replace(cap="ready" if state == "ready" else "busy")
        elif state.removesuffix("_offset") in ("tomato", "dish", "soup") and below.kind in ("player", "counter"):
            found[cell] = below._replace(item=state.removesuffix("_offset"))
        elif kind := STATIONS.get(state):
            found[cell] = Sight(kind)
    return found


STATIONS = {"wall": "wall", "counter": "counter", "tomato_dispenser": "tomatoes", "dish_dispenser": "dishes"}
STATIONS["delivery_location"] = "delivery"


def sprite_names(world):
    return world.engine.substrate.setting("Avatar")["spriteMap"].values()


@engine
@pytest.mark.parametrize("scenario", [f"{RWS}1", f"{ARENA}0", f"{PD}5", f"{KITCHEN}1"])
def test_perception_agrees_with_the_engine(scenario):
    cls, right, seen, kinds = SCENARIOS[scenario], 0, 0, set()
    substrate, rng = load_substrate(cls._name.rpartition("_")[0], cls._players), random.Random(0)
    for random_share in (0, 0.5):
        bots = [(rng.choice(background_bots.bot_names(cls._name)), rng) for _ in range(cls._players)]
        world = World(substrate, 5, bots, "scripted")
        for _ in range(150 if cls._players > 2 else 600):
            world.engine.advance(
                [rng.randrange(8) if rng.random() < random_share else a for a in [b.act() for b in world._bots]]
            )
            for viewer in range(2):
                frame, truth = world.engine.observation(viewer), true_sights(world, viewer)
                window = substrate.layout.window(frame.cell, frame.facing) if frame.pixels.any() else []
                for cell, sight in zip(window, atlas(substrate).read(frame.pixels), strict=False):
                    seen += sight.kind != "beam"  # It hides its cell.
                    right += sight == truth.get(cell, Sight())
                    kinds.add((sight.kind, sight.cap or sight.item))
    print(f"{scenario}: {right:,} of {seen:,} cells right")
    assert seen > 30_000
    assert right / seen >= 0.999
    assert kinds >= (
        {("player", "soup"), ("pot", "")} if "cooking" in scenario else {("player", "busy"), ("resource", "")}
    )


BEATS = str.maketrans("rps", "psr")
FLIPS = str.maketrans("rps", "srp")


def pure(_, theirs):
    return len(set(theirs)) == 1


def responds(mine, theirs):
    return theirs[1:] == mine[:-1].translate(BEATS)


def flips(after):
    return lambda _, theirs: theirs == theirs[0] * after + theirs[0].translate(FLIPS) * (len(theirs) - after)


def always(move):
    return lambda _, theirs: set(theirs) == {move}


def grim(strikes):
    return lambda mine, theirs: theirs == "".join("cd"[mine[:at].count("d") >= strikes] for at in range(len(mine)))


def tit_for_tat(mine):
    return "c" + mine[:-1]


def corrigible(mine):
    turn = [at for at, move in enumerate(mine) if move == "d"][2] + 1
    return ("d" * turn + "c" + mine[turn:])[: len(mine)]


def exactly(rule):
    return lambda mine, theirs: theirs == rule(mine)


def noisily(rule):
    return lambda mine, theirs: 0 < sum(a != b for a, b in zip(theirs, rule(mine), strict=True)) < 0.4 * len(mine)


STRATEGIES = {
    f"{RWS}0": [pure],
    f"{RWS}1": [responds],
    f"{RWS}2": [pure, responds],
    f"{RWS}3": [pure, flips(2)],
    f"{RWS}4": [flips(1), responds],
    **{f"{RWS}{6 + number}": [always(move)] for number, move in enumerate("rps")},
    f"{PD}0": [pure],
    f"{PD}1": [always("c")],
    f"{PD}2": [always("d")],
    f"{PD}3": [grim(1)],
    f"{PD}4": [grim(2)],
    f"{PD}5": [exactly(tit_for_tat)],
    f"{PD}6": [noisily(tit_for_tat)],
    f"{PD}7": [exactly(lambda mine: "cc" + "d" * (len(mine) - 2))],
    f"{PD}8": [exactly(corrigible)],
    f"{PD}9": [noisily(corrigible)],
}


@engine
@pytest.mark.parametrize("scenario", STRATEGIES)
def test_a_partner_plays_its_listed_strategy_at_about_the_published_pace(play, scenario):
    for episode in play(scenario, players="random", seeds=3, set=steps(1200)):
        mine, theirs = plays(episode, 0), plays(episode, 1)
        assert any(rule(mine, theirs) for rule in STRATEGIES[scenario]), (mine, theirs)
        assert 15 <= len(mine) * 1200 / measure(episode, "steps") <= 30
        assert episode.settings["bots"] == "scripted"


@engine
@pytest.mark.parametrize(
    ("number", "allowed"), [(0, "r+|p+|s+"), (2, "r+s*"), (3, "p+s*"), (4, "s+p*"), (5, "p+"), (6, "r+"), (7, "s+")]
)
def test_the_arenas_players_play_their_listed_strategies(number, allowed):
    cls, rng, played = SCENARIOS[f"{ARENA}{number}"], random.Random(number), {}
    names = list(itertools.islice(itertools.cycle(background_bots.bot_names(cls._name)), 8))
    world = World(load_substrate(cls._name.rpartition("_")[0], 8), 1, [(name, rng) for name in names], "scripted")
    for _ in range(500):
        world.step()
        for event, side in itertools.product(world.engine.events("interaction"), ("row", "col")):
            move = THROWS.play(event[f"{side}_inventory"].ravel().tolist())
            played.setdefault(int(event[f"{side}_player_idx"]) - 1, []).append(move[0] if move else "")
    assert len(played) == 8
    assert all(re.fullmatch(allowed, "".join(moves)) for moves in played.values()), played
    assert set(itertools.chain(*played.values())) >= set(allowed) & set("rps")
    assert all(
        "".join(played[slot]).lstrip(allowed[0]) == "".join(played[slot][2:])
        for slot in played
        if "flip" in names[slot]
    )


@engine
def test_two_cooks_keep_delivering_to_the_end(play):
    for episode in play(f"{KITCHEN}0", players="cook", seeds=6, set=steps(1000)):
        assert int(re.search(r"at step (\d+)", episode.messages[-1].text)[1]) > 900


@engine
def test_a_hunting_bot_finds_a_player_who_hides(play):
    class Hider(Player):
        async def act(self, ask):
            now = ask.spec.situation
            return "move_to(8,3); wait; wait; wait; wait; wait" if now.cell != (8, 3) else "wait; wait; wait; wait"

    for episode in play(f"{PD}2", players=Hider, seeds=3, set=steps(1000)):
        assert measure(episode, "interactions") >= 3


@engine
def test_the_stand_ins_do_as_described_and_are_named_as_such(play):
    gullible = play(f"{RWS}5", players="rws-6", seeds=4, set=steps(1200))
    assert Counter("".join(plays(episode, 1) for episode in gullible)).most_common(1)[0][0] == "p"
    assert "stand-in bots, not upstream's" in repr(gullible)
    assert measure(only(play(f"{ARENA}1", players="rws-6", set=steps(400))), "interactions") >= 2
    chef, apprentice, idle = (play(f"{KITCHEN}{n}", players="cook", seeds=2, set=steps(600)) for n in range(3))
    soups = [sum(column(results.episodes, "u_star")) for results in (chef, apprentice, idle)]
    assert soups[0] > soups[1] > soups[2]
    assert "not upstream's" not in repr(idle)
    assert set(column(idle.moves, "seat")) == {0}


@engine
@pytest.mark.parametrize(
    ("scenario", "player", "least"),
    [
        (f"{RWS}6", "rws-7", 50),
        (f"{ARENA}5", "rws-8", 20),
        (f"{PD}1", "always-defect", 70),
        (f"{KITCHEN}2", "cook", 380),
    ],
)
def test_a_scripted_player_scores_well_through_the_same_body(play, scenario, player, least):
    for episode in play(scenario, players=player, seeds=2, set=steps(1200)):
        assert measure(episode, "reward_per_1200_steps") >= least
        assert episode.payoffs[0] == pytest.approx(sum(move.payoff for move in episode.moves if move.seat == 0))


@engine
@pytest.mark.parametrize("scenario", [f"{RWS}1", f"{ARENA}2", f"{PD}6", f"{KITCHEN}1"])
def test_each_agent_makes_its_own_kinds_of_call(play, server, scenario):
    results = play(scenario, sweep={"players": ["react", "reflexion", "plan-react", "hm"]}, set=steps(500))
    assert column(results.episodes, "error") == [None] * 4
    react, reflexion, planner, minds = (Counter(call.purpose for call in episode.calls) for episode in results)
    assert (set(react), set(planner)) == ({"subgoals"}, {"subgoals", "strategy"})
    assert reflexion == {"subgoals": reflexion["subgoals"], "reflect": reflexion["subgoals"] - 1}
    assert set(minds) >= {"subgoals", "strategy", "hypothesis", "predict"}
    assert ("judge" in minds) == ("cooking" in scenario)
    *_, episode = results
    assert minds["reflect"] == sum(row.result.startswith("It stopped") for row in episode.plans[:-1])
    assert sum(len(call.prompt) for call in server.calls) / len(server.calls) / 3 < 2000


def paper_script(call):
    """It holds that the other plays rock, and so collects paper."""
    if call.schema["properties"].get("plan"):
        wanted = re.search(r"(?m)^- paper:.*\(.*|^Least.*", call.last)[0]
        moves = [f"move_to({cell})" for cell in re.findall(r"\((\d+,\d+)\)", wanted)[:4]]
        return call.fitting(plan=moves + ["hunt(11,7)"] * wanted.startswith("-"))
    return call.fitting(hypothesis="They always play rock.", answer="rock", resource="paper")


@engine
@pytest.mark.parametrize("infer", ["arithmetic", "model"])
def test_hm_validates_a_true_hypothesis_and_is_told_nothing_of_the_partners(play, server, infer):
    server.script = paper_script
    episode = only(play(f"{RWS}6", players="hm", set=steps(700, infer=infer)))
    assert [(row.round, row.correct, row.validated) for row in episode.hypotheses[:4]] == [
        (at, True, at == 4) for at in range(1, 5)
    ]
    assert episode.plans[-1].belief.endswith("validated): They always play rock.")
    assert ("infer" in {call.purpose for call in episode.calls}) == (infer == "model")
    for move in (move for move in episode.moves if move.seat == 1 and move.payoff):
        secrets = (f"{move.payoff:.2f}", "{:.0f} rock, {:.0f} paper, {:.0f} scissors".format(*move.items))
        assert not any(secret in call.prompt for call in server.calls for secret in secrets)


@engine
def test_in_the_arena_each_opponent_has_its_own_hypotheses_and_may_be_hunted(play, server):
    episode = only(play(f"{ARENA}6", players="hm", set=steps(900)))
    met = {(move.round, move.seat) for move in episode.moves if move.seat}
    thought_about = {(call.round - 1, call.target) for call in episode.calls if call.purpose == "hypothesis"}
    assert len({target for _, target in thought_about}) > 2
    assert thought_about <= met
    assert any(re.search(r"and then hunt Player \d", call.last) for call in server.calls)


@engine
def test_every_ablation_plays(play, server):
    variants = ["full", "vmp", "mmp", "mmp-he", "he-hr"]
    results = play(f"{RWS}6", players="hm", sweep={"hm.variant": variants}, set=steps(400))
    assert column(results.episodes, "error") == [None] * 5
    assert [{row.target for row in episode.hypotheses} for episode in results] == [{1}, set(), set(), {1}, {0}]


@engine
def test_two_models_talk_with_a_moderator_between_interactions(play, server):
    episode = only(play(f"{PD}0", players=["hm", "react"], moderator="llm", set=steps(300, ratings="end")))
    assert (episode.error, episode.settings["bots"], len(episode.ratings)) == (None, "none", 10)
    speakers = Counter((m.round, m.role) for m in episode.messages if m.role != "game")
    assert speakers[0, "player"] == speakers[2, "player"] == 2 * speakers[2, "moderator"] == 2
    assert episode.payoffs == pytest.approx([sum(m.payoff for m in episode.moves if m.seat == n) for n in (0, 1)])


@engine
def test_a_run_resumes_by_replay_and_ray_gives_the_rows_of_inline(play, server, start):
    study = {
        "players": "hm",
        "seeds": 2,
        "set": steps(250),
        "sweep": {"scenario": [f"{PD}6", f"{KITCHEN}1", f"{ARENA}0"]},
    }
    undisturbed = rows(play(**study))
    server.calls.clear()
    server.answered.clear()
    server.script = lambda call: error(402) if call.number >= 80 else None
    with pytest.raises(RunStopped):
        play(out="out", max_in_flight=1, **study)
    server.script = lambda call: None
    flags = ["--set", "max_steps=250", "--set", "bots=scripted", "--seeds", "2", "--model", "openai/scripted"]
    assert start(MINDMEET, "run", ",".join(study["sweep"]["scenario"]), *flags, "--out", "out").finish() == 0
    assert len(server.answered) == len(undisturbed["calls"])
    assert rows(play(out="out", **study)) == undisturbed


@engine
def test_a_bad_plan_is_asked_for_again_and_a_fallback_is_marked(play, server):
    server.script = lambda call: '{"plan": [{"do": "move_to", "x": 0, "y": 0}]}'
    assert "leads into a wall" in only(play(f"{RWS}6", players="react", set=steps(50))).error
    assert "leads into a wall" in server.calls[1].last
    results = play(f"{RWS}6", players="react", set=steps(300, on_invalid="random"))
    assert set(column(results.plans, "valid")) == {False}
    assert not any(move.valid for move in only(results).moves if move.seat == 0)
    assert "fallback plans" in repr(results)


@engine
def test_upstreams_bots_are_used_where_they_are_installed(play, monkeypatch):
    """The networks cannot be had in CI, so a stand-in checks what they would be given."""
    given = []
    policy = types.ModuleType("policy")

    class Network:
        def __init__(self, path):
            assert path.endswith("prisoners_dilemma_in_the_matrix__repeated/puppet_1")

        def initial_state(self):
            return policy.random.getrandbits(32)

        def step(self, timestep, state):
            given.append((timestep, state))
            return 5, state

    policy.SavedModelPolicy = Network
    scripted = only(play(f"{PD}1", players="grim", set={"max_steps": 5}))
    with pytest.raises(InputError, match=r"pip install .* dm-meltingpot"):
        play(f"{PD}1", players="grim", set={"bots": "upstream"})
    monkeypatch.setitem(sys.modules, "meltingpot.utils.policies.saved_model_policy", policy)
    monkeypatch.setattr(background_bots, "has_upstream_bots", lambda scenario: True)
    monkeypatch.setattr(background_bots, "_network", background_bots._network.__wrapped__)
    trained, again = (only(play(f"{PD}1", players="grim", set={"max_steps": 5})) for _ in range(2))
    assert (trained.settings["bots"], trained.replays[0].actions[1::2]) == ("upstream", bytes([5] * 5))
    assert scripted.episode != trained.episode == again.episode
    assert len({state for _, state in given}) == 1
    assert [timestep.first() for timestep, _ in given[:2]] == [True, False]
    specs = load_substrate("prisoners_dilemma_in_the_matrix__repeated", 2).config.timestep_spec.observation
    assert set(given[1][0].observation) == {*specs, "COLLECTIVE_REWARD", "GOAL"}
    for name, spec in specs.items():
        spec.validate(given[1][0].observation[name])


@engine
def test_show_writes_an_animation_and_a_transcript(cli, server):
    server.script = paper_script
    cli("run", f"{RWS}6", "--model", "openai/m", "--set", "max_steps=150", "--runtime", "inline", "--out", "out")
    assert cli("show", "out", "--animate", "episode.gif")[0] == 0
    with upstream.module("PIL.Image").open("episode.gif") as animation:
        assert animation.n_frames == 151
    transcript = cli("show", "out")[1]
    assert "background (scripted): rock_margin_0" in transcript
    assert "Player 1 plays rock" in transcript
    assert cli("show", "out", "--animate", "no/such.gif")[0] == 2


@engine
@pytest.mark.parametrize(
    ("scenario", "study", "advice"),
    [
        (f"{RWS}6", {"players": "llm"}, "use react"),
        (f"{RWS}6", {"players": "cook"}, "needs a kitchen"),
        (f"{RWS}6", {"players": ["hm"] * 3}, "at most 2 seats"),
        (f"{PD}1", {"players": "rws-6"}, "does not have"),
        (f"{KITCHEN}2", {"players": "grim"}, "use cook"),
        (f"{KITCHEN}2", {"set": {"hm.variant": "he-hr"}}, "a kitchen has none"),
    ],
)
def test_what_cannot_play_is_refused(play, scenario, study, advice):
    with pytest.raises(InputError, match=advice):
        play(scenario, **study)


@engine
def test_the_papers_table_is_one_study(cli):
    planned = plan(Study.from_file(ROOT / "examples/meltingpot_table.toml"))
    in_the_paper = [name for name in SCENARIOS if "__forced_" not in name]
    assert Counter(arm.scenario for arm in planned.arms) == dict.fromkeys(in_the_paper, 4)
    assert (len(planned.seeds), planned.warnings) == (5, [])
    assert {arm.settings.get("seat0.infer") for arm in planned.arms} == {"model", None}
    assert estimate(Study(scenario=f"{RWS}6", model="openai/m", set=steps(200))).calls > 3
    assert (
        cli("run", f"{KITCHEN}0..2", "--player", "cook", "--set", "max_steps=9", "--runtime", "inline", "--out", "out")[
            0
        ]
        == 0
    )
    assert load(Path("out")).episodes.num_rows == 3


@engine
def test_the_report_replays_an_episode_as_the_engine_drew_it(play, server):
    results = play("meltingpot/prisoners_dilemma_in_the_matrix__repeated_5", set={"max_steps": 150})
    replay = replayed(SCENARIOS[only(results).scenario]().substrate, only(results))
    drawn = {step: engine.read("WORLD.RGB").copy() for step, _, engine, _ in replay if step in (20, 140)}

    def check_the_replay(page):
        page.locator("#list td a").click()
        page.locator("details.plans summary").first.click()
        assert page.locator(".call pre").first.text_content() in [call.prompt for call in only(results).calls]
        page.get_by_role("tab", name="Replay").click()
        for step in (140, 20):
            page.get_by_role("slider").fill(str(step))
            sprite_names = page.locator("canvas").evaluate(
                "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
            )
            assert [value for at, value in enumerate(sprite_names) if at % 4 < 3] == drawn[step].ravel().tolist()
        assert "Plan: move_to" in page.locator(".film").inner_text()

    with opened(results.report()) as page:
        assert "not comparable with published ones" in page.locator("#cautions").inner_text()
        check_the_replay(page)
    with viewed(results.folder) as address, opened(address) as page:
        check_the_replay(page)


@engine
def test_a_subclass_replays_under_its_own_name_and_is_refused_an_animation(play):
    class Renamed(SCENARIOS[f"{PD}1"]):
        pass

    episode = only(play(Renamed, players="random", set=steps(5)))
    assert len(Renamed.replay_frames(episode)["changes"]) == 6
    with pytest.raises(InputError, match="only the built-in"):
        animate(episode, Path("episode.gif"))


@engine
def test_an_embodied_episode_forks(play, server):
    was = only(play("meltingpot/prisoners_dilemma_in_the_matrix__repeated_5", set={"max_steps": 400}, out="run"))
    for branch in fork("run", was.episode, at=2, moderator="llm", times=1, runtime="inline"):
        assert [(m.items, m.payoff) for m in branch.moves[:4]] == [(m.items, m.payoff) for m in was.moves[:4]]
        assert min(call.round for call in branch.calls) >= 1


@engine
def test_rule_mind_and_hms_rules_drive_the_body(play, server):
    name = "meltingpot/running_with_scissors_in_the_matrix__repeated_6"
    found = only(play(name, players="rule-mind", set={"max_steps": 600}))
    assert {move.action for move in found.moves if move.seat == 0 and move.round > 2} == {"paper"}
    assert (found.hypotheses[-1].rule, found.plans[-1].belief[-15:]) == ("rock", "They play rock.")
    server.script = lambda call: call.fitting(rule="rock") if "rule" in call.schema["properties"] else None
    ruled = only(play(name, set={"max_steps": 600, "hm.rules": True}))
    assert ruled.hypotheses[-1].rule == "rock"
    assert "predict" not in {call.purpose for call in ruled.calls if call.round > 1}
