"""A treatment that never happened is not estimated, and every sentence agrees with its figures."""

import re
from pathlib import Path
from random import Random

import pytest

from actors import Integer, Player
from simulator import fork, load
from tests import simulated_runs
from tests.conftest import ONE_MOVE, column, only
from tests.games import Fishery, Wolves
from tests.simulator.analysis.planted import Shifted
from tests.simulator.report.test_report import Page, answers

play = simulated_runs.play


def words(results):
    return " ".join(str(results).split())


def shifted(play, steps, gains=(0, 1), seeds=None):
    return play(Shifted, players="random", seeds=seeds or len(steps), set={"steps": steps}, sweep={"gain": list(gains)})


def test_a_moderator_that_is_never_asked_is_not_estimated(play, server, capsys):
    results = play(Wolves, out="run", seeds=2, set={"speaks": "talk-only"}, sweep={"moderator": ["none", "llm"]})
    assert capsys.readouterr().err.count("the moderator llm made no call and said nothing in its first episode") == 1
    (effect,) = results.effects("u_star").to_pylist()
    assert (effect["verdict"], effect["low"], effect["p"]) == ("not applied", None, None)
    assert "not estimated: the moderator said nothing" in words(results)
    assert "No effect of llm is estimated: the moderator said nothing" in answers(results)


def test_a_setting_that_reaches_no_prompt_is_not_estimated(play, server, capsys):
    """Each arm's calls have their own seeds, so the moves do differ, by chance alone."""
    results = play(Fishery, seeds=8, sweep={"rounds": [50, 60]}, out="run")
    assert "changed no prompt and no move" in capsys.readouterr().err
    assert len({tuple(move.action for move in episode.moves) for episode in results}) == 16
    (effect,) = load(results.folder).effects("u_star").to_pylist()
    assert (effect["verdict"], effect["low"]) == ("not applied", None)
    assert "not estimated: it changed no prompt and no move" in words(results)
    assert "is estimated: it changed no prompt and no move" in answers(results)
    assert len(server.calls) == results.calls.num_rows  # Finding that out is free.


def test_a_setting_that_changes_no_move_of_a_bot_is_not_estimated(play, capsys):
    results = play(Shifted, players="random", seeds=8, sweep={"unread": [0, 1]}, out="run")
    assert "changed no prompt and no move" in capsys.readouterr().err
    assert column(results.effects(), "verdict") == ["not applied"]


def test_a_setting_that_changes_one_prompt_is_estimated(play, server, capsys):
    results = play(seeds=8, set=ONE_MOVE | {"talk_rounds": 1}, sweep={"message_words": [40, 10]}, out="run")
    assert "changed no prompt" not in capsys.readouterr().err + words(results)
    assert results.effects()["low"][0].is_valid


def test_an_idle_setting_is_found_against_any_control_and_after_failures_are_retried(play, server):
    server.script = lambda call: "Hmm." if call.body["seed"] % 12 == 0 else None
    study = {"seeds": 4, "set": {"reasks": 0}, "sweep": {"rounds": [50, 60, 70]}, "out": "out"}
    assert "failed" in column(play(Fishery, **study).episodes, "status")
    results = play(Fishery, retry_failed=True, **study)
    for control in (50, 60):
        assert column(results.effects("u_star", control=control), "verdict") == ["not applied"] * 2


@pytest.mark.parametrize("reasks", [[2, 0], [0, 2]])
def test_a_setting_that_fails_episodes_was_applied(play, server, reasks):
    server.script = lambda call: "Hmm." if call.body["seed"] % 8 == 0 else None
    (effect,) = play(seeds=12, set=ONE_MOVE | {"rounds": 3}, sweep={"reasks": reasks}).effects().to_pylist()
    assert effect["failed"] + effect["control_failed"] > 1
    assert effect["verdict"] != "not applied"


def test_a_setting_that_changes_only_ratings_was_applied(play):
    class Rater(Player):
        warmth: int = 5

        async def act(self, ask):
            return self.rng.choice(["cooperate", "defect"])

        async def rate(self, ask):
            return {"trust": self.warmth}

    (effect,) = play(players=Rater, seeds=8, sweep={"warmth": [2, 9]}).effects("rating.trust").to_pylist()
    assert (effect["difference"], effect["verdict"]) == (7, "higher")


def test_a_pooled_effect_says_how_many_of_its_pairs_were_untreated(play, server):
    class Chat(Shifted):
        chat: bool = True

        async def play(self, table):
            await table.talk(int(self.chat))
            table.end_round(await table.choose("How many?", Integer(0, 9)))

    sweep = {"chat": [True, False], "moderator": ["none", "llm"]}
    results = play(Chat, seeds=6, set={"speaks": "talk-only"}, sweep=sweep)
    (effect,) = results.effects(axis="moderator", by=[]).to_pylist()
    assert (effect["pairs"], effect["untreated"]) == (12, 6)
    assert "not applied in 6 of the pairs" in words(results)
    assert "includes 6 pairs from arms in which the treatment never happened" in answers(results)


def test_a_fork_that_changes_nothing_is_not_estimated(play, server, capsys):
    early = {"speaks": "talk-only"}  # So neither moderator has a turn after the fork.
    original = only(play(moderator="llm", set={"rounds": 3, "talk_rounds": 1, "ratings": "none"} | early, out="out"))
    move = next(move for move in original.moves if (move.round, move.seat) == (1, 0))
    other = {"cooperate": "defect", "defect": "cooperate"}[move.action]
    changes = [{"moderator": "placebo", "set": early}, {"move": (0, move.label)}]
    changes += [{"moderator": "planner", "set": {"speaks": "every-move"}}, {"move": (0, other)}]
    forks = [
        fork("out", original.episode, at=1, times=2, out=f"fork{number}", runtime="inline", **change)
        for number, change in enumerate(changes)
    ]
    assert [column(each.effects(), "verdict") == ["not applied"] for each in forks] == [True, True, False, False]
    assert "the fork changes nothing" in capsys.readouterr().err


def test_identical_results_are_no_difference_and_need_no_seeds(play):
    results = play(players="random", seeds=8, set={"rounds": 2}, sweep={"moderator": ["none", "placebo"]})
    assert "no difference in any seed" in words(results)
    assert "placebo made no difference in any seed" in answers(results)
    assert not re.search("needed|settle|No clear", words(results) + answers(results))


@pytest.mark.parametrize(("seeds", "said"), [(3, "the same in all 3 seeds, too few for a test"), (8, "higher")])
def test_a_deterministic_difference_needs_no_seeds(play, seeds, said):
    results = shifted(play, [1], seeds=seeds)
    assert said in words(results)
    assert not re.search("needed|settle", words(results) + answers(results))


def test_tied_agents_are_called_tied(play):
    lineups = [[bot, "always-cooperate"] for bot in ("grim", "tit-for-tat", "always-cooperate")]
    said = answers(play(seeds=2, sweep={"players": lineups}))
    assert re.search(r"grim.*tit-for-tat.* (tie|share)", said)
    assert "has the highest" not in said


def test_one_episode_is_in_the_singular(play):
    results = play(players="grim")
    assert not re.search(r"\b1 (episodes|seeds|pairs|arms)", Page(results).source.partition("<script")[0])
    assert "over 1 episode, too few for an interval" in answers(results)


def test_an_interval_that_excludes_zero_is_never_called_no_effect(play):
    results = shifted(play, [0.9, -0.4, 1.1, 0.2, 1.4, -0.3, 0.8, 0.7, 0.5, 0.1], gains=(0, 1, 2, 3, 4))
    effect = results.effects().to_pylist()[0]
    assert effect["low"] > 0
    assert effect["p"] < 0.05 < effect["p_holm"]
    assert "significant only before correction" in words(results)
    assert "significant only before correcting" in answers(results)
    assert not re.search("(?i)no (clear )?effect", words(results) + answers(results))


@pytest.mark.parametrize("draw", range(12))
def test_each_verdict_fits_its_row(play, draw):
    rng = Random(draw)
    steps = [rng.choice([0, 0, 1, -1, rng.gauss(draw % 3, 1)]) for _ in range(rng.choice([2, 5, 8, 14]))]
    results = shifted(play, steps)
    (effect,) = results.effects().to_pylist()
    excludes_zero = effect["low"] is not None and not effect["low"] <= 0 <= effect["high"]
    for text in (words(results), answers(results)):
        assert bool(re.search("no difference in any", text)) == (not any(steps))
        assert not (excludes_zero and re.search("no (clear )?effect", text))
        assert bool(re.search(r"higher|lower|raised", text)) == ((effect["p_holm"] or 1) <= 0.05)


def test_intervals_stay_inside_what_is_possible(play):
    Path("bots.py").write_text("def mostly(view):\n    return view.actions[view.rng.random() < 0.2]")
    results = play(players="bots.py:mostly", seeds=4, sweep={"rounds": [1, 2]})
    for measure, most in (("cooperation", 1), ("u_star_normalised", 1), ("payoff.seat0", 10)):
        rows = [row for row in results.means(measure).to_pylist() if row["low"] is not None]
        assert rows
        assert all(0 <= row["low"] <= row["mean"] <= row["high"] <= most for row in rows)
    assert any(row["high"] == 1 > row["mean"] for row in results.means("cooperation").to_pylist())
    assert all(-1 <= row["low"] <= row["high"] <= 1 for row in results.effects("cooperation").to_pylist())
