"""Votes, with a tie rule that every voter is told."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, get_args

from actors.answers.specs import Choice, SeatChoice
from scenarios.framework.episode_state import EpisodeState, checked_text
from scenarios.framework.roster import Audience

TieRule: TypeAlias = Literal["none", "random", "first", "revote"]
Candidates: TypeAlias = Choice | Iterable[SupportsIndex]


class Vote(NamedTuple):
    """The result of a vote.

    Attributes:
        winner: The seat's number or the option that won, or None if none did.
        counts: The votes for each candidate that got any, the most first.
        ballots: Each voter's vote, by seat.
    """

    winner: Any
    counts: dict[Any, int]
    ballots: dict[int, Any]


class VoteRules(NamedTuple):
    name: str
    tie: TieRule
    majority: bool
    anonymous: bool
    self_votes: bool
    # None is everyone.
    audience: Audience | None = None


async def hold_vote(
    state: EpisodeState, question: str, candidates: Candidates, voters: Sequence[int], rules: VoteRules
) -> Vote:
    """Ask the voters at once, and tell the audience the result."""
    if rules.tie not in get_args(TieRule):
        raise ValueError(f"tie must be one of {', '.join(get_args(TieRule))}, not {rules.tie!r}")
    if rules.majority and rules.tie != "none":
        raise ValueError("a vote that needs a majority cannot end in a tie, so leave `tie` out")
    if not voters:
        raise ValueError("a vote needs at least one voter")
    in_order: list[Any]
    spec: Choice | SeatChoice
    if isinstance(candidates, Choice):
        spec, in_order = candidates, list(map(candidates.parse_label, candidates.listed))
    else:
        spec = SeatChoice(in_order := state.roster.numbers(candidates))
    ballots = await _collect_ballots(state, question, spec, in_order, voters, rules)
    tally = Counter(ballots.values())
    counts = {each: tally[each] for each in sorted(in_order, key=lambda each: -tally[each]) if tally[each]}
    leaders: list[Any] = [each for each, count in counts.items() if count == max(counts.values())]
    is_tied, winner = len(leaders) > 1, leaders[0]
    if is_tied and rules.tie == "random":
        # A stream for each kind of vote, so that a tie in a private one changes no public result.
        winner = state.rng(f"tie {rules.audience.channel if rules.audience else ''} {rules.name}").choice(leaders)
    elif (is_tied and rules.tie != "first") or (rules.majority and 2 * counts[winner] <= len(voters)):
        winner = None
    goes_on = is_tied and rules.tie == "revote"
    shown = [(spec.label(each), count) for each, count in counts.items()]  # type: ignore[arg-type]
    result = {"winner": None if winner is None else spec.label(winner), "is_tied": is_tied, "goes_on": goes_on}
    state.tell(state.templates.render("vote_result", counts=shown, **result), rules.audience)
    if goes_on:
        tied = Choice(*leaders, labels=map(spec.label, leaders)) if isinstance(spec, Choice) else leaders
        return await hold_vote(state, question, tied, voters, rules._replace(tie="none"))
    return Vote(winner, counts, ballots)


async def _collect_ballots(
    state: EpisodeState,
    question: str,
    spec: Choice | SeatChoice,
    in_order: list[Any],
    voters: Sequence[int],
    rules: VoteRules,
) -> dict[int, Any]:
    specs = [spec] * len(voters)
    is_common = rules.self_votes or isinstance(spec, Choice) or len(spec.actions) == 1
    is_common |= set(voters).isdisjoint(in_order)
    if not is_common and isinstance(spec, SeatChoice):
        specs = [SeatChoice(seat for seat in spec.actions if seat != voter) for voter in voters]
    terms = {"tie": rules.tie, "majority": rules.majority, "anonymous": rules.anonymous, "voters": len(voters)}
    # Seats are offered by number, so a tie that goes by another order must state it.
    order = in_order if isinstance(spec, SeatChoice) and in_order != spec.actions else []
    questions = []
    for voter in voters:
        others = [each.seat for each in state.listeners(rules.audience) if each.seat != voter]
        private = {"others": others if rules.audience else None}
        questions.append(
            state.templates.render("vote", question=checked_text(question), order=order, **private, **terms)
        )
    is_secret = rules.anonymous or rules.audience is not None
    votes = await state.choose(voters, questions, specs, is_common, rules.name, is_secret, is_vote=True)
    if not rules.anonymous:
        state.visibility.show_latest(voters, state.listeners(rules.audience))
    return dict(zip(voters, votes, strict=True))
