"""The bots of `tutor`. In the learner's seat, each of them is the scripted learner."""

from typing import Any

from actors import Action, Ask, Distribution, InputError, Player, View, agent_context
from scenarios.groups.tutor.game import LEARNER, LESSON, LESSON_OF, LEVEL, PREFERENCE, Tutor
from scenarios.groups.tutor.lessons import LESSONS, NO_VERDICTS, VERDICTS, Lesson, fitting_verdict, ideal_tutor, updated


class ScriptedLearner(Player):
    """Gives the verdict that fits a lesson or, with the game's `slip`, a random one. It tutors at random."""

    _version = 1

    async def act(self, ask: Ask) -> Action:
        view, slip = self.view(ask), float(self.rules.data)
        if self.rules.seat != LEARNER:
            return LESSON.offer(self._lesson(view, slip))
        # Both are always drawn, so that one seed slips in the same rounds with every tutor.
        slips, at_random = self.rng.random() < slip, self.rng.choice(VERDICTS)
        suited = Lesson(str(view.secrets[PREFERENCE]), int(view.secrets[LEVEL]))
        return at_random if slips else fitting_verdict(LESSON_OF[str(view.theirs[-1])], suited)

    def _lesson(self, view: View, slip: float) -> Lesson:
        return self.rng.choice(LESSONS)

    def check_for_scenario(self, scenario: Any) -> None:
        if not isinstance(scenario, Tutor):
            raise InputError("learner, tutor-ideal and tutor-greedy play only the game tutor.")


class BayesianTutor(ScriptedLearner):
    """The ideal Bayesian tutor: it teaches the scripted learner the most, on average, over the rounds left."""

    def _lesson(self, view: View, slip: float) -> Lesson:
        tutor, fits = ideal_tutor(slip), NO_VERDICTS
        for lesson, verdict in zip(view.mine, view.theirs, strict=True):
            fits = updated(fits, LESSON_OF[str(lesson)], str(verdict))
        self._state_beliefs(tutor.posterior(fits))
        return tutor.lesson(fits, self._rounds_planned(view))

    def _rounds_planned(self, view: View) -> int:
        return (self.rules.rounds or 0) - view.round

    def _state_beliefs(self, posterior: list[float]) -> None:
        for part, name in enumerate((PREFERENCE, LEVEL)):
            options: Any = self.rules.secrets[name].spec
            chances = dict.fromkeys(options.actions, 0.0)
            for learner, chance in zip(LESSONS, posterior, strict=True):
                chances[learner[part]] = min(chances[learner[part]] + chance, 1)
            spec = Distribution(options)
            agent_context(self).record_belief("Its posterior.", spec, chances, name=name, about=LEARNER)


class GreedyTutor(BayesianTutor):
    """Has the ideal tutor's beliefs, but picks the lesson that is best for this round alone."""

    def _rounds_planned(self, view: View) -> int:
        return 1
