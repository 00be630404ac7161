"""The base of what is played as an episode, and yet is no game."""

from scenarios.framework.scenario import Scenario


class ModelTask(Scenario):
    """Work for one model, such as judging. As an episode, its calls are journalled and budgeted like any other."""

    seats = 1
