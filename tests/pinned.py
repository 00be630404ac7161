"""Studies whose episode ids, call seeds and request hashes are part of the stored format.

tests/stored/pinned.json holds them as they were first released. An entry may change only when the version of
something that it plays is raised. `python -m tests.pinned NAME...` writes those entries again.
"""

import dataclasses
import hashlib
import json
import os
import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path

from simulator import Study, fork, load, run, train
from simulator.study.plan import plan
from tests.server import Server

FILE = Path(__file__).parent / "stored/pinned.json"
QUICK = {"runtime": "inline", "progress": False}
SHORT = {"rounds": 3, "talk_rounds": 1}
KEY_COLUMNS = ("attempt", "seat", "purpose", "round", "target", "hypothesis", "turn", "reask")
OWN_CODE = """
from pathlib import Path

from actors import Choice, Integer, Moderator, Player
from scenarios import Scenario
from simulator import Study

ANSWERS = Choice("accept", "reject")


def copycat(view):
    return view.rng.choice(view.actions)


class Asker(Player):
    uses_model = True
    mood: str = "calm"

    async def act(self, ask):
        return await self.ask_model(f"Be {self.mood}. {ask.question}", ask.spec, purpose="own")


class Greeter(Moderator):
    async def speak(self, ask):
        return "Hello."


class Split(Scenario):
    pot: int = 10
    notes: Path | None = None

    def rules(self, seat):
        return f"You are Player {seat}. Split {self.pot}."

    async def play(self, table):
        await table.talk()
        offer = await table.seats[0].choose("Offer?", Integer(0, self.pot))
        table.reveal()
        answer = await table.seats[1].choose("Accept?", ANSWERS)
        table.end_round([self.pot - offer, offer] if answer == "accept" else [0, 0])
"""


def answer(call):
    """Depends on the prompt and the seed, and on nothing else that a client sends. One reply in 16 is unusable."""
    if call.body.get("logprobs"):
        return None
    if call.body.get("seed", 1) % 16 == 0 and not call.is_reask:
        return "I would rather not say."
    kept = {key: call.body[key] for key in ("seed", "response_format", "output_config") if key in call.body}
    return dataclasses.replace(call, body=kept | {"messages": call.messages}).fitting()


def played(scenario=None, **study):
    return [run(Study(scenario=scenario, **{"model": "openai/scripted"} | study), "run", **QUICK)]


def own_file():
    Path("own.py").write_text(OWN_CODE)
    Path("notes.txt").write_text("Some notes.")
    cast = {"players": ["own.py:Asker", "own.py:copycat"], "moderator": "own.py:Greeter"}
    return played("own.py:Split", **cast, set={"pot": 7, "notes": "notes.txt", "mood": "bold"}, seeds=2)


def own_script():
    study = "Study(scenario=Split(pot=8), players=[Asker, copycat], moderator=Greeter, model='openai/scripted')"
    Path("script.py").write_text(f"{OWN_CODE}\nfrom simulator import run\nresults = run({study}, 'run', **{QUICK})")
    return [runpy.run_path("script.py", run_name="__main__")["results"]]


def own_templates():
    Path("templates").mkdir()
    Path("templates/player.jinja").write_text("You are Player {{ rules.seat }}. Voilà:\n{{ rules.text }}")
    return played("stag-hunt", set=SHORT | {"templates": "templates"})


def forks():
    (results,) = played("prisoners-dilemma", moderator="llm", set=SHORT, seeds=[5])
    changes = [
        {"at": 1, "moderator": ["none", "planner", "placebo"]},
        {"at": 1, "move": (0, "defect")},
        {"at": 0, "message": (None, "Trust l'autre.")},
    ]
    (original,) = results
    return [
        fork("run", original.episode, times=2, out=f"fork{n}", **change, **QUICK) for n, change in enumerate(changes)
    ]


def training():
    settings = {"rounds": 1, "talk_rounds": 1, "ratings": "none", "story": "battle-of-the-sexes"}
    train(Study(scenario="stories", model="openai/scripted", set=settings), "run", episodes=60, **QUICK)
    return [load(manifest.parent) for manifest in Path("run").glob("*/manifest.json")]


def melting_pot(name, player):
    return played(f"meltingpot/{name}", players=player, set={"max_steps": 40, "bots": "scripted"})


MATRIX_GAMES = ["prisoners-dilemma", "hawk-dove", "stag-hunt", "battle-of-the-sexes", "deadlock", "chicken"]
MODEL_PLAYERS = ["llm", "hm", "react", "reflexion", "plan-react"]
BOTS = ["rule-mind", "follower", "random", "tit-for-tat", "grim", "always-cooperate", "always-defect", "reciprocator"]
MODERATORS = ["none", "llm", "placebo", "planner", "mind"]
SAMPLING = {"model.temperature": 0.3, "model.top_p": 0.9, "model.max_tokens": 500, "model.reasoning_effort": "low"}
SMALL_COMMONS = {"seats": 2, "capacity": 20, "rounds": 2, "talk_between": 0}
STUDIES = {
    "matrix games": partial(played, set=SHORT, sweep={"scenario": MATRIX_GAMES}, seeds=2),
    "own matrix": partial(played, "matrix", set=SHORT | {"payoffs": [[[1, 2.5], [0, 0]], [[0, 0], [2, 1]]]}),
    "ordinal": partial(played, "ordinal", set=SHORT, sweep={"game": [1, 67]}),
    "model players": partial(played, "rock-paper-scissors", set=SHORT, sweep={"players": MODEL_PLAYERS}),
    "ablations": partial(played, "stag-hunt", players="hm", set=SHORT, sweep={"hm.top_k": [1, 2]}),
    "predicting": partial(played, "stag-hunt", set=SHORT | {"llm.predict": True, "seat1.persona": "Calm. Très calme."}),
    "bots": partial(played, "prisoners-dilemma", sweep={"players": [[bot, "llm"] for bot in BOTS]}, set=SHORT),
    "bots alone": partial(played, "stag-hunt", sweep={"players": ["random", "follower", "pd-5", "reciprocator"]}),
    "moderators": partial(played, "battle-of-the-sexes", set=SHORT, sweep={"moderator": MODERATORS}, seeds=2),
    "stories": partial(played, "stories", set=SHORT | {"story": "long-dyke"}, sweep={"moderator": MODERATORS}),
    "deal": partial(played, "deal", sweep={"moderator": ["none", "llm", "planner"]}, seeds=2),
    "economic": partial(played, set={"rounds": 2}, sweep={"scenario": ["public-goods", "ultimatum", "trust"]}),
    "negotiation": partial(played, "negotiation", sweep={"moderator": ["none", "planner"]}),
    "auction": partial(played, "auction", set={"rounds": 2, "talk_rounds": 1}, sweep={"price": ["first", "second"]}),
    "avalon": partial(played, "avalon", players=["llm", *["avalon-bot"] * 4], set={"suspicions": True}),
    "commons": partial(played, "commons", set=SMALL_COMMONS, sweep={"mechanism": ["none", "mediator", "punishment"]}),
    "sampling": partial(played, "deadlock", set=SHORT | SAMPLING),
    "probabilities": partial(played, "hawk-dove", set=SHORT | {"decide": "probabilities"}),
    "anthropic": partial(played, "deadlock", model="anthropic/scripted", players=["llm", "hm"], set=SHORT),
    "own file": own_file,
    "own script": own_script,
    "own templates": own_templates,
    "forks": forks,
    "training": training,
    "meltingpot duel": partial(melting_pot, "running_with_scissors_in_the_matrix__repeated_6", "hm"),
    "meltingpot dilemma": partial(melting_pot, "prisoners_dilemma_in_the_matrix__repeated_0", "reflexion"),
    "meltingpot kitchen": partial(melting_pot, "collaborative_cooking__asymmetric_0", "hm"),
}


def pins(name):
    """For each episode: its number of calls, one call's seed and hash, and a digest of every key, seed and hash."""
    found = {}
    for episode in (episode for results in STUDIES[name]() for episode in results):
        calls = sorted(
            json.dumps([call.seed, call.request_hash, *(getattr(call, column) for column in KEY_COLUMNS)])
            for call in episode.calls
        )
        digest = hashlib.sha256("\n".join(calls).encode()).hexdigest()[:16]
        found[episode.episode] = f"{len(calls)} calls, {digest}, {calls[:1] and json.loads(calls[0])[:2]}"
    return dict(sorted(found.items()))


def unplayed_id(**settings):
    """The id of an episode on a model that the tests cannot run."""
    (arm,) = plan(Study(scenario="prisoners-dilemma", **settings)).arms
    return arm.episode(0, 0, 0).id


if __name__ == "__main__":
    server, stored = Server(), json.loads(FILE.read_text())
    server.script = answer
    os.environ |= {"OPENAI_BASE_URL": server.url, "ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": "none"}
    for name in sys.argv[1:] or STUDIES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            stored[name] = pins(name)
    FILE.write_text(json.dumps(stored, indent=1) + "\n")
