"""`text_env`, which makes any seat of a text game an environment for reinforcement learning."""

import asyncio
import dataclasses
import itertools
import numbers
import os
import re
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from actors.base.errors import InputError, describe_unknown
from actors.base.random_streams import random_stream
from actors.models.policy import POLICY_PREFIX
from simulator.checks.before_run import check_before_run
from simulator.checks.pending_run import PendingRun
from simulator.runtime.launch import check_runnable
from simulator.runtime.options import Options, options_from
from simulator.store.folder import is_run_folder
from simulator.store.manifest import Manifest
from simulator.study.arm import EpisodeRef, episode_id
from simulator.study.plan import Measure, Plan, models_of, plan_part
from simulator.study.policy_seats import PolicySeats
from simulator.study.study import Study, parse_seeds
from simulator.ui.paths import run_folder
from simulator.workflows.rl_environments.policy_host import PolicyHost
from simulator.workflows.rl_environments.rewards import Rewards
from simulator.workflows.rl_environments.rollouts import Completion, Rollout, Seat, Step, Turn, seat_name

PolicyReply: TypeAlias = str | Completion | None
_STUDY_WORDS = {field.name for field in dataclasses.fields(Study)}
# That is no mistake here, since the policy may have taken the place of a study's only model.
_UNUSED_MODEL = re.compile(r"(no arm uses|does not use) (\S+\.)?model[.,=]")


def text_env(
    scenario: Any,
    seat: Seat | Sequence[Seat] | Literal["all"] = 0,
    *,
    reward: str | Measure | None = None,
    penalty: float | None = None,
    name: str | None = None,
    out: str | PathLike[str] | None = None,
    **words: Any,
) -> "TextEnv":
    """Return an environment in which your policy answers for a seat, with the prompts that a study sends.

    Args:
        scenario: A scenario as a `Study` takes it, or a whole `Study`, or a study file.
        seat: The policy's seat: a number, "moderator", a list of those, or "all" for every player. A bot in that seat
            gives way to `llm`, and any player that asks a model stays.
        reward: A measure's name, a function of an `Episode`, or "FILE.py:function". Where each seat has the measure,
            it is the seat's own. By default the seat's payoff, and U* for the moderator.
        penalty: The reward for an unusable reply, which ends the episode. By default it is below the least that the
            game declares, or -1e9 if it declares none.
        name: The policy's name in `out`, under which later environments add to the same arms. By default a new number.
        out: A run folder, to keep the episodes in.
        **words: The fields of a `Study`, such as `players`, `model` (of the frozen seats) and `set`, and the options
            of running, such as `budget`.

    Raises:
        InputError: An argument is invalid.

    Example:
        ```python
        env = text_env("stag-hunt", seat=0, players="tit-for-tat")
        turn = env.reset(seed=3)
        while not turn.done:
            turn = env.step(my_model(turn.messages, turn.schema))
        ```
    """
    study = study_from(scenario, {key: words.pop(key) for key in _STUDY_WORDS & words.keys()})
    options = options_from({"runtime": "inline", **words})
    path = None if out is None else run_folder(out, "").absolute()
    planned = plan_part(study, PolicySeats(seat, _policy_name(name, path)))
    _check(planned, options)
    rewards = Rewards(planned, reward, penalty, study.base_folder or Path.cwd())
    seeds = itertools.chain.from_iterable(map(seeds_of, itertools.repeat(study)))
    return TextEnv(planned, PolicyHost(planned, rewards, options, path), seeds)


class TextEnv:
    """An environment, as `text_env` returns it. It closes at the end of a `with` block, or when it is discarded.

    Whatever plays raises `EnvStopped` once no episode can go on, as when the budget is spent.

    Attributes:
        games: The names of the study's arms, each story apart. A seed draws one, unless `game` is a name or an index.
        seats: The policy's seats.
    """

    def __init__(self, planned: Plan, host: PolicyHost, seeds: Iterable[int]) -> None:
        self.plan, self._host, self._seeds = planned, host, iter(seeds)
        self.games = [f"{arm.name}: {arm.item}" if arm.item else arm.name for arm in planned.arms]
        self.seats = list(dict.fromkeys(seat_name(seat) for arm in planned.arms for seat in arm.policy_seats))
        # By group, the number of its next sample.
        self._samples: Counter[str] = Counter()
        self._current: list[Rollout] = []
        self._turn: Turn | None = None
        self._close = weakref.finalize(self, host.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the frozen models and finish the run folder. An episode that is under way is left unfinished."""
        self._close()

    def reset(self, seed: int | None = None, *, sample: int | None = None, game: int | str | None = None) -> Turn:
        """Abandon any episode under way, start another, and return its first turn.

        Args:
            seed: It decides the labels, the bots' draws and all other chance. By default the study's next.
            sample: It decides only the seeds of the calls. By default the first that is unused with this seed.
            game: One of `games`.
        """
        episode = self._new_episode(next(self._seeds) if seed is None else seed, sample, game)
        self._host.drop(self._current)
        self._current, self._turn = [episode[1]], None
        return self._next_turn(self._host.start([episode]).result())

    def step(self, reply: PolicyReply) -> Turn:
        """Answer the last turn, and return the next. An unusable reply ends the episode with the penalty."""
        if self._turn is None:
            raise InputError("no turn waits for a reply. Call reset to start an episode.")
        return self._next_turn(self._host.answer([_step(self._turn, reply)], self._current).result())

    def rollouts(
        self,
        policy: Callable[[list[Turn]], Iterable[PolicyReply]],
        seeds: int | str | Iterable[int],
        samples: int = 1,
        *,
        game: int | str | None = None,
    ) -> list[Rollout]:
        """Play many episodes side by side, and return them seed by seed.

        Args:
            policy: It gets all the turns that wait, and returns a reply for each.
            seeds: A count, "A..B", a range or a list. A seed that is listed twice is played twice.
            samples: How many times each seed's game is played.
            game: One of `games`.
        """
        count = _whole_number("samples", samples, least=1)
        listed = seeds if isinstance(seeds, Iterable) and not isinstance(seeds, str) else parse_seeds(seeds)
        episodes = [self._new_episode(seed, None, game) for seed in listed for _ in range(count)]
        rollouts = [rollout for _, rollout in episodes]
        try:
            turns = self._host.start(episodes).result()
            while turns:
                given = policy(list(turns))
                replies = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Completion) else []
                if len(replies) != len(turns):
                    raise InputError(f"the policy must return a list of {len(turns)} replies, not {given!r:.80}.")
                turns = self._host.answer(list(map(_step, turns, replies)), rollouts).result()
        finally:
            self._host.drop(rollouts)
        return rollouts

    async def rollout(
        self, policy: Callable[[Turn], Awaitable[PolicyReply]], seed: int, *, game: int | str | None = None
    ) -> Rollout:
        """Play one episode with an asynchronous policy, as for a server. Any number can be awaited at once."""
        episode = self._new_episode(seed, None, game)
        rollouts = [episode[1]]
        try:
            turns = await asyncio.wrap_future(self._host.start([episode]))
            while turns:
                step = _step(turns[0], await policy(turns[0]))
                turns = await asyncio.wrap_future(self._host.answer([step], rollouts))
        finally:
            self._host.drop(rollouts)
        return rollouts[0]

    def _next_turn(self, waiting: Sequence[Turn]) -> Turn:
        self._turn = waiting[0] if waiting else None
        (rollout,) = self._current
        return self._turn or Turn(
            episode=rollout.episode,
            group=rollout.group,
            done=True,
            reward=rollout.reward,
            rewards=rollout.rewards,
            error=rollout.error,
        )

    def _new_episode(self, seed: int, sample: int | None, game: int | str | None) -> tuple[EpisodeRef, Rollout]:
        (seed,) = parse_seeds([_whole_number("seed", seed)])
        index = self._game_index(game, seed)
        arm = self.plan.arms[index]
        group = episode_id(arm.condition, seed)
        number = self._samples[group] if sample is None else _whole_number("sample", sample)
        while not self._host.claim(episode := episode_id(group, number)):
            if sample is not None:
                raise InputError(f"the folder holds sample {sample} of seed {seed} already. Leave `sample` out.")
            number += 1
        self._samples[group] = max(self._samples[group], number + 1)
        rewards = dict.fromkeys(map(seat_name, arm.policy_seats))
        rollout = Rollout(
            episode=episode, group=group, game=self.games[index], seed=seed, sample=number, rewards=rewards
        )
        return arm.episode(seed, 0, index)._replace(id=episode), rollout

    def _game_index(self, game: int | str | None, seed: int) -> int:
        if game is None:  # Not in turn, since labels and the order of speaking already cycle with the seed.
            return random_stream(seed, "game").randrange(len(self.games)) if len(self.games) > 1 else 0
        if game in self.games:
            return self.games.index(str(game))
        if game in range(len(self.games)):
            return int(game)
        raise InputError(describe_unknown("game", str(game), self.games))


def _step(turn: Turn, reply: PolicyReply) -> Step:
    return Step(turn, reply if isinstance(reply, Completion) else Completion(reply))


def _whole_number(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)


def seeds_of(study: Study) -> Iterable[int]:
    """Return the study's seeds, or all numbers if it has only the default one."""
    return itertools.count() if study.seeds == 1 else parse_seeds(study.seeds)


def study_from(given: Any, words: dict[str, Any]) -> Study:
    """Return the study, in which `words` replace its own. Their settings are added to its settings."""
    if isinstance(given, str | PathLike) and str(given).lower().endswith(".toml"):
        given = Study.from_file(given)
    if not isinstance(given, Study):
        return Study(scenario=given, **words)
    study = dataclasses.replace(given, **words)
    return dataclasses.replace(study, set={**given.set, **study.set})


def _policy_name(name: str | None, folder: Path | None) -> str:
    """Return the name, or else a number that no policy in the folder has, so that two are never pooled unasked."""
    arms = Manifest.read(folder).arms.values() if folder and is_run_folder(folder) else ()
    if any(arm.is_imported for arm in arms):
        raise InputError(f"{folder} holds imported play, to which nothing is added. Choose another folder.")
    taken = {value for arm in arms for value in arm.settings.values()}
    free = (str(number) for number in itertools.count(1) if f"{POLICY_PREFIX}{number}" not in taken)
    return next(free) if name is None else str(name)


def _check(planned: Plan, options: Options) -> None:
    for refusal in itertools.filterfalse(_UNUSED_MODEL.search, planned.unused.values()):
        raise InputError(refusal)
    if options.on_ray:
        raise InputError("an environment runs in your process, so it takes no runtime. Drop that.")
    if any(arm.people for arm in planned.arms):
        raise InputError("an environment cannot wait for people. Give their seats to bots, clones or models.")
    if any(config.is_batched for config in models_of(planned.arms).values()):
        raise InputError("an environment cannot wait for a provider's batches. Drop model.batch.")
    warnings = list(itertools.filterfalse(_UNUSED_MODEL.search, planned.warnings))
    check_before_run(PendingRun(dataclasses.replace(planned, warnings=warnings), Path(os.devnull), options))
    check_runnable(planned.arms, options)
