"""Games and players whose true effects are known. They are apart from the tests, whose imports an id would hash."""

from pathlib import Path
from random import Random

from mindmeet import Integer, Item, Moderator, Player, Scenario, Text, Traits

AXES = ("gain", "weights", "notes", "templates", "model", "players", "moderator")


MEANS = {("x", "p"): 0, ("y", "p"): 1, ("z", "p"): 1.5, ("x", "q"): 2, ("y", "q"): 3, ("z", "q"): 6}


class Reporter(Player):
    """Passes on the model's two digits, and adds its own."""

    uses_model = True
    digit: int = 0

    async def act(self, ask):
        return 10 * await self.ask_model(ask.question, Integer(0, 99)) + self.digit


class Announcer(Moderator):
    digit: int = 0

    async def speak(self, ask):
        return f"Level {self.digit}."


class Levels(Scenario):
    """Records the level of each axis as it reached the game, so that the files can be read without our analysis."""

    gain: int = 0
    weights: list[int] = [0]  # noqa: RUF012
    notes: Path | None = None
    design: int = 0

    def rules(self, seat):
        return "Say the digits."

    async def play(self, table):
        await table.talk()
        digits = map(int, f"{await table.seats[0].choose('Which?', Integer(0, 999)):03}")
        heard = await table.seats[1].choose("Heard?", Integer(0, 999)) // 10
        own = (self.gain, sum(self.weights), int(self.notes.read_text()) if self.notes else 0)
        levels = dict(zip(AXES, (*own, *digits, heard), strict=True))
        chance, effects = Random(f"{levels} {self.seed}"), Random(self.design)
        if chance.random() < 0.15:
            raise ValueError("planted failure")
        planted = sum(effects.uniform(-1, 1) * level for level in levels.values())
        table.record("score", planted + levels["gain"] * levels["templates"] + self.seed + chance.gauss(0, 0.3))
        for axis, level in levels.items():
            table.record(f"level {axis}", level)
        table.end_round([0, 0])


class Crossed(Scenario):
    seats = 1

    a: str = "x"
    b: str = "p"
    c: int = 0
    story: str = ""
    stories: int = 0
    fails: float = 0.0

    def traits(self):
        return Traits(item_settings=("story",))

    def list_items(self):
        return [Item(f"s{number}", number, {"story": f"s{number}"}) for number in range(self.stories)]

    def rules(self, seat):
        return ""

    async def play(self, table):
        own = Random(f"{self.seed} {self.a} {self.b} {self.c}")
        assert own.random() >= self.fails
        # A story changes every cell in its own way, so its seeds are not independent.
        by_story = Random(f"{self.played_item} {self.a} {self.b}").gauss(0, 2) if self.stories else 0
        await table.choose(f"{self.a} {self.b} {self.c}", Text())
        table.end_round([MEANS[self.a, self.b] + self.rng("seed").gauss(0, 5) + by_story + own.gammavariate(2, 1)])


def says(view):
    return "nothing"


class Gain(Scenario):
    gain: float = 0
    fails_below: int = 0

    def rules(self, seat):
        return ""

    async def play(self, table):
        assert not (self.gain and self.seed < self.fails_below)
        table.end_round([1, 1])
        table.record("share", Random(self.seed).uniform(0, 0.5) + self.gain)


class Shifted(Scenario):
    """The score is `base` for the seed, plus `gain` times the seed's entry of `steps`."""

    gain: float = 0
    steps: list[float] = [1]  # noqa: RUF012
    unread: int = 0

    def rules(self, seat):
        return ""

    def u_star_range(self):
        return -20, 20

    async def play(self, table):
        table.end_round([self.gain * self.steps[self.seed % len(self.steps)]] * 2)


class Lengths(Scenario):
    gain: float = 0

    def rules(self, seat):
        return ""

    async def play(self, table):
        table.end_round([1, 1])
        table.record("length", Random(self.seed).randint(2, 20) + self.gain * (1 + self.seed % 4))


class Contest(Scenario):
    """Each seat's skill is blurred by luck. `head_start` favours seat 0."""

    scale: float = 1.0
    shift: float = 0.0
    head_start: float = 0.0
    fails_for: int = -1

    def rules(self, seat):
        return ""

    async def play(self, table):
        first, second = await table.choose("", Integer(-10_000, 10_000))
        assert self.seed != self.fails_for or first < second
        lead = first - second + self.head_start
        table.end_round([self.shift + self.scale * lead, -self.scale * lead])


class Other(Contest):
    pass


def steady(value):
    def bot(view):
        return value

    bot.__name__ = f"always{value}"
    return bot


def noisy(skill):
    def bot(view):
        return round(Random(f"{view.rng.random()} {skill}").gauss(skill, 100))

    bot.__name__ = f"skill{skill}"
    return bot
