"""The settings that vary a matrix game: noise, an unknown end, and how its actions and payoffs are shown."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, structs

from actors import Choice, InputError, Rules, render
from scenarios.framework.experiment import describe_schedule
from scenarios.framework.scenario import Traits
from scenarios.mechanisms import Mechanism, MechanismGame

Method = TypeVar("Method")

# Letters that suggest no action: F and J as in Akata et al., and never C or D, nor the words A and I.
_LETTERS = "FJKQXZVWHMBGLTUREPSO"
_LABEL_SETS: Mapping[str, Sequence[str]] = {
    "letters": _LETTERS,
    "other-letters": _LETTERS[3:] + _LETTERS[:3],
    "numbers": [str(number) for number in range(1, len(_LETTERS) + 1)],
}
_MAX_LABEL_CHARACTERS = 40
_CHANCE_SETTINGS = ("noise", "misperception", "continuation")
# The methods that carry out each setting, or whose text it would make untrue.
_RELIES_ON = {
    "noise": ("play", "briefing"),
    "misperception": ("play", "briefing", "pay_round"),
    "continuation": ("play", "briefing", "rules", "public_rules", "pay_round"),
    "labels": ("play", "rules", "public_rules"),
    "option_order": ("play", "rules", "public_rules"),
    "payoff_scale": ("play", "briefing", "rules", "public_rules", "pay_round"),
}
VARIATIONS = tuple(_RELIES_ON)


def honours(*settings: str) -> Callable[[Method], Method]:
    """Declare that a matrix game's own method stays true under these settings, which it is otherwise refused.

    It serves `play`, `rules`, `public_rules`, `briefing` and `pay_round`, for `noise`, `misperception`,
    `continuation`, `labels`, `option_order` and `payoff_scale`.

    Example:
        ```python
        @honours("continuation", "labels")
        def rules(self, seat):
            return "You run a shop. " + super().rules(seat)
        ```
    """

    def mark(method: Method) -> Method:
        vars(method)["honoured_settings"] = settings
        return method

    return mark


class VariedGame(MechanismGame):
    """A game with these settings."""

    # A game that meant a noise of its own would get ours on top of it.
    reserved_names = VARIATIONS

    noise: Annotated[float, Meta(ge=0, le=1, description="Chance that another move is played than was chosen")] = 0
    misperception: Annotated[
        float, Meta(ge=0, le=1, description="Chance that a seat is shown another move than the other played")
    ] = 0
    continuation: Annotated[
        Annotated[float, Meta(ge=0, le=0.999)] | None,
        Meta(description="Chance of one more round after each, in place of a known number of rounds"),
    ] = None
    labels: Annotated[
        Literal["letters", "other-letters", "numbers", "names"] | tuple[str, ...],
        Meta(description="What models see for the actions: a list of your own, or a set by its name"),
    ] = "letters"
    option_order: Annotated[
        Literal["forward", "reversed", "counterbalanced"], Meta(description="The order in which options are listed")
    ] = "forward"
    payoff_scale: Annotated[
        float, Meta(ge=1e-6, le=1e6, description="Multiplies the payoffs that agents see, and not the stored ones")
    ] = 1

    def traits(self) -> Traits:
        chance = tuple(name for name in _CHANCE_SETTINGS if _is_set(self, name))
        traits = super().traits()._replace(chance_settings=chance, payoff_scale=self.payoff_scale)
        if self.continuation is None:
            return traits
        return traits._replace(has_talk=bool(self.talk_rounds or (self.talk_between and self.continuation)))

    def unused_settings(self) -> tuple[str, ...]:
        return (*super().unused_settings(), *(() if self.continuation is None else ("rounds",)))


class ListedChoice(Choice):
    """A choice whose labels are listed in a given order."""

    keeps_order = True

    def __init__(self, choice: Choice, listed: Sequence[str]) -> None:
        super().__init__(*choice.actions, labels=choice.labels)
        self._listed = tuple(listed)


def labelled_choice(game: VariedGame, names: Sequence[str], offset: int) -> Choice:
    """Return a seat's actions with their labels, which `offset` rotates unless they are the actions' names."""
    if game.labels == "names":
        return Choice(*names)
    labels = (_LABEL_SETS[game.labels] if isinstance(game.labels, str) else game.labels)[: len(names)]
    choice = Choice(*names, labels=[labels[(index + offset) % len(names)] for index in range(len(names))])
    return choice if isinstance(labels, str) else ListedChoice(choice, labels)


def scaled(game: VariedGame, payoffs: Sequence[float], power: int = 1) -> tuple[float, ...]:
    """Return payoffs as agents are shown them or, with a `power` of -1, undo that. In decimals, 3 x 0.1 is 0.3."""
    scale, exact = Decimal(repr(game.payoff_scale)), [Decimal(repr(payoff)) for payoff in payoffs]
    return tuple(float(payoff * scale if power > 0 else payoff / scale) for payoff in exact)


def check_variations(game: VariedGame, most_actions: Callable[[], int]) -> None:
    """Raise InputError if the game cannot honour one of these settings."""
    for name in (name for name in _RELIES_ON if _is_set(game, name)):
        for method in _RELIES_ON[name]:
            if name not in getattr(getattr(game, method), "honoured_settings", ()):
                raise InputError(
                    f"{name} needs the built-in `{method}`, and this game has its own. Drop one of them, "
                    f"or mark yours with @honours({name!r}) if it allows for that setting."
                )
    if Mechanism.applies_to(game) and (chance := game.traits().chance_settings):
        raise InputError(f"a mechanism needs sure moves and a known end, so it cannot have {chance[0]}. Drop one.")
    if game.mechanism == "punishment" and game.payoff_scale != 1:
        raise InputError("a point of punishment costs 1, so payoff_scale would change the game. Drop one of them.")
    if not isinstance(labels := game.labels, str):
        is_plain = all(s == s.strip() and s.isprintable() and 0 < len(s) <= _MAX_LABEL_CHARACTERS for s in labels)
        if not is_plain or not most_actions() <= len(labels) == len({label.casefold() for label in labels}):
            raise InputError(
                f"labels needs {most_actions()} different labels, each one line of up to {_MAX_LABEL_CHARACTERS} "
                f"characters, not {list(labels)!r:.100}."
            )


def describe_length(game: VariedGame) -> str:
    """Return text for the rules that says how long the game lasts, and when there is talk."""
    if game.continuation is None:
        return describe_schedule(game)
    talk = {"talk_rounds": game.talk_rounds, "talk_between": game.talk_between}
    return render(game, "noise_schedule", percent=_percent(game.continuation), **talk)


def with_chances(game: VariedGame, rules: Rules) -> Rules:
    """Return the rules with the game's noise, misperception and unknown end, in words and as data."""
    if not game.traits().chance_settings:
        return rules
    sentences = [
        render(game, template, percent=_percent(chance), is_player=rules.seat is not None)
        for template, chance in (("noise_moves", game.noise), ("noise_perception", game.misperception))
        if chance
    ]
    return structs.replace(
        rules,
        text="\n\n".join([rules.text, *sentences]),
        rounds=rules.rounds if game.continuation is None else None,
        game_model=b"",  # It would hold the number of rounds, and sure moves.
        **{name: getattr(game, name) for name in _CHANCE_SETTINGS},
    )


def variation_cautions(game: VariedGame) -> tuple[str, ...]:
    """Return what a report must say of these settings."""
    cautions = {
        "noise": "Under noise, cooperation counts the moves as they were played, and the best U* is that of the game "
        "without noise, which players reach only by luck.",
        "continuation": "Episodes differ in length, and so do their totals. Normalised U* is taken over the rounds "
        "that each episode had, and its best assumes that their number was known.",
        "payoff_scale": "Payoffs are stored and reported before payoff_scale, so that all scales compare directly.",
    }
    return tuple(text for name, text in cautions.items() if _is_set(game, name))


def _is_set(game: VariedGame, name: str) -> bool:
    neutral = type(game) if name == "labels" else VariedGame
    return bool(getattr(game, name) != getattr(neutral, name))


def _percent(chance: float) -> float:
    return float(Decimal(repr(chance)) * 100)
