import asyncio
import gc
import json
import subprocess
import sys
import threading
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from actors import Choice, InputError, Integer
from actors.answers.reading import AnswerError
from mindmeet import Completion, EnvStopped, Study, load, text_env
from scenarios import Scenario
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import open_folders
from simulator.runtime.trials import StandInStyle, TrialEpisode
from simulator.workflows.rl_environments.rewards import Rewards
from tests.conftest import column, only
from tests.games import Fishery, Wolves
from tests.policies import QUIET, all_honest, honest, play_out
from tests.server import error

slow = pytest.mark.slow
SHORT = {"rounds": 2, "talk_rounds": 1}
FROZEN = {"model": "openai/scripted"}
PRICED = {"model.price": {"input": 1000, "output": 1000}, "model.max_tokens": 50}


class Fines(Scenario):
    """Its payoffs are negative, and drawn from the seed."""

    declares: bool = False

    def setup(self):
        self.fine = self.rng("fine").randint(500, 900)

    def rules(self, seat):
        return f"Each point that you name costs {self.fine}."

    async def play(self, table):
        table.end_round([-self.fine * points for points in await table.choose("How many?", Integer(1, 3))])

    def u_star_range(self):
        return (-6 * self.fine, -2 * self.fine) if self.declares else (None, None)


def wordiness(episode):
    return sum(len(call.reply) for call in episode.calls) + len(episode.moves)


@pytest.mark.parametrize(
    ("seat", "words"),
    [
        (0, {"scenario": "stag-hunt", "players": ["llm", "tit-for-tat"], "set": SHORT}),
        ("moderator", {"scenario": "prisoners-dilemma", "players": "follower", "moderator": "llm", "set": SHORT}),
        pytest.param("all", {"scenario": Wolves}, marks=slow),
        pytest.param(1, {"scenario": "chicken", "players": ["grim", "hm"], "set": {"rounds": 4}}, marks=slow),
        pytest.param("all", {"scenario": "deal"}, marks=slow),
        pytest.param("all", {"scenario": "werewolf"}, marks=slow),
        pytest.param([0, 1], {"scenario": "ultimatum", "set": {"language": "de", "wording": 1}}, marks=slow),
        pytest.param(
            0,
            {
                "scenario": "chicken",
                "players": ["llm", "grim"],
                "set": {"rounds": 40, "model.context_window": 900, "model.max_tokens": 99},
            },
            marks=slow,
        ),
    ],
)
def test_the_prompts_and_the_outcome_are_those_of_a_study(play, server, seat, words):
    episode = only(play(**words, seeds=[3]))
    replies = {}
    for call in episode.calls:
        replies.setdefault(json.dumps([[m["role"], m["text"]] for m in call.messages]) + call.schema, []).append(call)

    def as_the_model_did(turn):
        prompt = json.dumps([[message["role"], message["content"]] for message in turn.messages])
        call = replies[prompt + json.dumps(turn.schema, separators=(",", ":"), ensure_ascii=False)].pop(0)
        assert (turn.seat, turn.purpose) == ("moderator" if call.seat is None else call.seat, call.purpose)
        return f"<think>Nobody may see this.</think>{call.reply}"

    with text_env(Study(**words, **FROZEN), seat) as env:
        end = play_out(env, 3, as_the_model_did)[-1]
    assert not any(replies.values())
    assert end.rewards == {each: episode.u_star if each == "moderator" else episode.payoffs[each] for each in env.seats}


@pytest.mark.parametrize("at", ["talk", "act", "rate"])
def test_an_unusable_reply_ends_the_episode_below_the_worst_outcome(at):
    unusable = ["garbage", "", None, 7, {"answer": "F"}, "\ud800", "<think>for ever", "x" * 2_000_001]
    forgiving = {"rounds": 1, "talk_rounds": 1, "on_invalid": "random", "reasks": 5}
    with text_env("prisoners-dilemma", players="grim", set=forgiving) as env:
        for reply in [
            *unusable,
            *(lambda turn, why=why: Completion(honest(turn), why) for why in ("length", "refusal", "error")),
        ]:
            turn = env.reset(0)
            while turn.purpose != at:
                turn = env.step(honest(turn))
            end = env.step(reply(turn) if callable(reply) else reply)
            assert (end.done, end.reward) == (True, -1) and "seat 0 (the policy): no usable reply" in end.error


@pytest.mark.parametrize("reason", ["eos", "end_turn", "STOP", None])
def test_a_servers_word_for_a_whole_reply_is_not_penalised(reason):
    with text_env("prisoners-dilemma", players="grim", set=QUIET) as env:
        assert play_out(env, 0, lambda turn: Completion(honest(turn), reason))[-1].error is None


def test_a_move_that_the_game_refuses_is_unusable_too():
    def referee(move):
        raise AnswerError("that is not allowed")

    class Strict(Fines):
        async def play(self, table):
            await table.seats[0].choose("Well?", Choice("steal", "wait"), referee=referee)
            table.end_round([0, 0])

    with text_env(Strict, players="random", penalty=-5) as env:
        assert [turn.reward for turn in play_out(env, 0)] == [None, -5]


@pytest.mark.parametrize(("seat", "declares"), [(0, True), (0, False), ("moderator", True)])
def test_quitting_never_pays_where_payoffs_are_negative(seat, declares):
    with text_env(Fines(declares=declares), seat, players="random") as env:
        played = env.rollouts(all_honest, 4, samples=2)
        quit = {each.seed: each.reward for each in env.rollouts(lambda turns: [None] * len(turns), 4)}
    for rollout in played:
        fine = Fines().sample_briefing(0, rollout.seed).text.split()[-1].rstrip(".")
        assert quit[rollout.seed] < -int(fine) * (6 if seat else 3) <= rollout.reward < 0
    assert len(set(quit.values())) == (4 if declares else 1)


def test_a_penalty_that_would_pay_is_refused():
    with text_env(Fines, players="random", penalty=-10) as env, pytest.raises(InputError, match="Give a lower one"):
        play_out(env, 0)


@slow
@pytest.mark.parametrize(
    ("game", "settings"),
    [
        *((game, {}) for game in ("chicken", "ultimatum", "public-goods", "commons", "deal", "werewolf")),
        ("public-goods", {"mechanism": "punishment"}),
        ("prisoners-dilemma", {"mechanism": "punishment"}),
        ("prisoners-dilemma", {"mechanism": "contract"}),
        ("prisoners-dilemma", {"continuation": 0.9}),
    ],
)
def test_a_built_in_games_penalty_is_moderate_and_below_extreme_play(game, settings):
    with text_env(game, "all", set=settings) as env:
        arm = env.plan.arms[0]
    names = ["payoff", "u_star"] + ["u_star_normalised"] * (game != "werewolf")
    measures = [Rewards(env.plan, name, None, Path()) for name in names]
    for seed, style in enumerate([StandInStyle(), StandInStyle(0, True, True), StandInStyle(1, True)]):
        episode = arm.episode(seed, 0, 0)
        trial = TrialEpisode(arm, episode, {}, style)
        for rewards, seat in product(measures, env.seats):
            assert -1e5 < rewards.penalty(episode, seat) < rewards.earned(episode, trial, seat)


@pytest.mark.parametrize(
    "reward",
    [
        "u_star_normalised",
        "cooperation",
        pytest.param(wordiness, marks=slow),
        *(
            pytest.param(name, marks=slow)
            for name in ("payoff_normalised", "payoff.seat0", "rating.trust", "u_star", "calls")
        ),
    ],
)
def test_any_measure_is_the_reward_as_the_analysis_has_it(reward):
    with text_env("prisoners-dilemma", 1, players="random", set=SHORT, reward=reward, out="run") as env:
        given = {each.episode: each.reward for each in env.rollouts(all_honest, 3)}
    frame, name = Frame(open_folders(["run"], [wordiness])), getattr(reward, "__name__", reward)
    values = frame.values(f"{name}.seat1" if f"{name}.seat1" in frame.names else name)
    assert given == pytest.approx(dict(zip(frame.episodes["episode"].to_pylist(), values, strict=True)))


def test_a_seat_never_gets_another_seats_value_of_a_measure():
    class Praised(Fines):
        async def play(self, table):
            await super().play(table)
            table.record("praise", 4, seat=self.seed % 2)

    with text_env(Praised, players="random", reward="praise") as env:
        ends = [(each.reward, each.error) for each in env.rollouts(all_honest, 2)]
    assert ends == [(4, None), (None, "the episode has no praise")]


def test_samples_share_their_game_and_are_generated_together():
    batches = []

    def policy(turns):
        batches.append(turns)
        return [Completion(honest(turn), token_ids=[1, 2], logprobs=[-0.1, -0.2]) for turn in turns]

    with text_env("chicken", players="random", set=QUIET) as env:
        rollouts = env.rollouts(policy, [3, 4, 3], samples=2)
        again = play_out(env, 3, sample=1)
    assert [len(batch) for batch in batches] == [6, 6]
    assert [(each.seed, each.sample) for each in rollouts] == [(3, 0), (3, 1), (4, 0), (4, 1), (3, 2), (3, 3)]
    assert len({each.episode for each in rollouts}) == len({turn.seed for turn in batches[0]}) == 6
    assert len({(turn.group, str(turn.messages)) for turn in batches[0]}) == 2
    assert [step.completion.token_ids for step in rollouts[0].steps] == [[1, 2], [1, 2]]
    assert [turn.messages for turn in again[:-1]] == [step.turn.messages for step in rollouts[1].steps]


def test_in_self_play_only_those_who_gave_an_unusable_reply_are_penalised():
    with text_env("chicken", "all", set=QUIET) as env:
        (one,) = env.rollouts(lambda turns: [honest(turn) if turn.seat else "" for turn in turns], 1)
        (both,) = env.rollouts(lambda turns: ["", ""], 1)
    assert (one.rewards[1], one.unusable, both.unusable) == (None, {0}, {0, 1})
    assert one.reward == one.rewards[0] == both.rewards[1] < 0


@slow
@slow
def test_a_clone_is_the_same_subject_in_every_sample_of_a_seed():
    with text_env("prisoners-dilemma", players="people", set=QUIET | {"rounds": 6}) as env:
        rollouts = env.rollouts(lambda turns: ['{"answer": "F"}'] * len(turns), 8, samples=2)
    rewards = [rollout.reward for rollout in rollouts]
    assert rewards[::2] == rewards[1::2] and len(set(rewards)) > 2


def test_a_seed_draws_one_of_a_studys_games():
    Path("study.toml").write_text('seeds = "5..6"\n[set]\nrounds = 1\n[sweep]\nscenario = ["chicken", "stag-hunt"]')
    with text_env("study.toml", players="grim", set={"talk_rounds": 0, "ratings": "none"}) as env:
        drawn = Counter((each.game, each.seed % 2) for each in env.rollouts(all_honest, 24))
        assert {game for game, _ in drawn} == set(env.games) and len(drawn) == 4
        assert {each.game for each in env.rollouts(all_honest, 4, game=1)} == {"scenario=stag-hunt"}
        assert [env.reset().group for _ in range(3)] == [env.reset(seed).group for seed in (5, 6, 5)]


def test_a_prompt_that_is_too_long_for_the_policy_is_cut_and_not_held_against_it():
    def narrow(turn):
        return Completion("", "overflow") if len(turn.messages) > 8 else honest(turn)

    with text_env("chicken", players="grim", set=QUIET | {"rounds": 6}) as env:
        turns = play_out(env, 0, narrow)
    assert len(turns) > 7 and turns[-1].error is None


def test_a_frozen_seats_failure_or_outage_is_not_the_policys(server):
    with text_env("chicken", **FROZEN, set=QUIET | {"model.retries": 1}) as env:
        server.script = lambda call: error(500) if call.number == 0 else None
        assert play_out(env, 0)[-1].reward is not None and len(server.calls) == 3
        server.script = lambda call: "garbage"
        end = play_out(env, 0)[-1]
        assert end.reward is None and end.error.startswith("seat 1 (llm)")
        server.script = lambda call: error(500) if "Round 2" in call.last else None
        end = play_out(env, 0)[-1]
        assert end.reward is None and "gave no reply" in end.error
        server.script = lambda call: error(401)
        with pytest.raises(EnvStopped):
            play_out(env, 0)


@slow
@pytest.mark.parametrize("out", [None, "run"])
def test_frozen_seats_keep_to_the_budget_and_the_limits(server, out):
    with text_env("chicken", **FROZEN, set=QUIET | PRICED, budget=8, max_in_flight=2, out=out) as env:
        assert all(each.reward is not None for each in env.rollouts(all_honest, 3))
        with pytest.raises(EnvStopped, match="budget of \\$8"):
            env.rollouts(all_honest, 500)
    assert 6 < len(server.calls) < 200 and server.most_in_flight <= 2


@slow
def test_closing_keeps_a_frozen_seats_call_that_is_in_flight(server):
    asked, closing = threading.Event(), threading.Event()

    async def late(call):
        asked.set()
        await asyncio.to_thread(closing.wait)
        await asyncio.sleep(0.3)

    server.script = late
    with text_env("prisoners-dilemma", **FROZEN, set=QUIET, out="run") as env:
        env.reset(0)
        asked.wait()
        assert env.step("I give up.").done
        closing.set()
    assert sorted(column(load("run").calls, "spec")) == ["openai/scripted", "policy/1"]


def test_it_works_inside_a_running_event_loop():
    async def policy(turn):
        return honest(turn)

    async def notebook():
        with text_env("chicken", players="grim", set=QUIET, reward="cooperation") as env:
            return play_out(env, 0)[-1], *await asyncio.gather(env.rollout(policy, 0), env.rollout(policy, 0))

    ends = asyncio.run(notebook())
    assert len({end.episode for end in ends}) == 3 and all(end.reward is not None for end in ends)


def test_an_abandoned_env_leaves_no_thread_and_loses_nothing_finished():
    threads, env = set(threading.enumerate()), text_env("chicken", players="grim", set=QUIET, out="run")
    finished = play_out(env, 0)[-1]
    with pytest.raises(ZeroDivisionError):
        env.rollouts(lambda turns: 1 / 0, 3)
    env.step(honest(env.reset(1)))
    env.reset(2)
    del env
    gc.collect(1)
    assert set(threading.enumerate()) <= threads
    assert only(load("run")).episode == finished.episode


@slow
def test_a_script_that_never_closes_it_keeps_its_episodes_and_imports_no_torch():
    script = """if True:
        import sys, mindmeet
        env = mindmeet.text_env("chicken", players="grim", out="run")
        env.reset(0), env.step(None), env.reset(1)
        assert not {"torch", "ray"} & sys.modules.keys()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False) and only(load("run")).status == "failed"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"seat": 2}, "no seat 2"),
        ({"seat": "judge"}, "seat must be"),
        ({"seat": []}, "seat must be"),
        ({"players": "human"}, "cannot wait for people"),
        ({"set": {"decide": "probabilities"}}, "asks for no text"),
        ({"set": {"round": 3}}, "Did you mean 'rounds'"),
        ({"runtime": "ray"}, "runs in your process"),
        ({"penalty": "low"}, "penalty must be"),
        ({"penalty": 0}, "penalty must be below 0, the lowest payoff"),
        pytest.param({"reward": "payof"}, "Did you mean 'payoff'", marks=slow),
        pytest.param(
            {"scenario": Fishery, "players": "random", "reward": "u_star_normalised"}, "as the reward", marks=slow
        ),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, message):
    with pytest.raises(InputError, match=message):
        text_env(**{"scenario": "chicken", "players": "grim", "out": "run"} | words)
    assert not Path("run").exists()


def test_a_studys_model_may_be_left_with_no_seat(capsys):
    settings = {"seat0.model": "openai/other", "model.base_url": "http://127.0.0.1:9/v1", "model.max_tokens": 77}
    with text_env("chicken", players="grim", **FROZEN, set=settings) as env:
        assert env.reset(0).max_tokens == 77 and not capsys.readouterr().err


def test_misuse_is_named():
    with text_env("chicken", players="grim", set=QUIET) as env:
        for misuse, message in (
            (lambda: env.step("F"), "Call reset"),
            (lambda: env.reset(-1), "seed must be"),
            (lambda: env.reset(0, game="chess"), "unknown game"),
            (lambda: env.rollouts(lambda turns: "F", 1), "must return a list"),
            (lambda: env.rollouts(all_honest, 1, samples=0), "samples must be"),
        ):
            with pytest.raises(InputError, match=message):
                misuse()
    with pytest.raises(EnvStopped, match="closed"):
        env.reset(0)
