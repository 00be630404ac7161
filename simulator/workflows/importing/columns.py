"""Finds which of a log's columns says what, under the names that people and oTree give them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from actors.base.errors import InputError, describe_unknown
from simulator.workflows.importing.log_file import Log, plain

_PERSON = "(subject|subj|participant|player|pid)(id|code|number)?"
_MOVE = "(action|move|choice|decision|cooperated?|coop|defect(ed)?)"
_OTHER = "(other|opponent|opp|partner|their)s?"
# The headings that each role is known by, as `plain` writes them and without a prefix such as "player.".
ROLES = {
    "subject": _PERSON,
    "match": "(match|supergame|sg|game)(id|index|number|num|no)?",
    "round": "(round|period|trial|turn)(id|index|number|num|no)?",
    "action": f"(player|own|my)?{_MOVE}",
    "other_action": f"{_OTHER}{_MOVE}|{_MOVE}{_OTHER}",
    "played": "played",
    "condition": "condition|treatment",
    "session": "session(id|code)?",
    "agent": "agent|model",
    "opponent": "opponent",
    "group": "(group|pair|dyad)(id)?",
    "partner": f"{_OTHER}id|partner",
    "seat": "seat|role|side",
    "payoff": "(player)?(payoff|points)",
}
_REQUIRED = ("subject", "round", "action")
# A log may well have several columns that could be these, and can do without.
_DISPENSABLE = ("payoff", "partner")
OTREE = {
    "subject": "participant.code",
    "session": "session.code",
    "round": "subsession.round_number",
    "group": "group.id_in_subsession",
    "seat": "player.id_in_group",
    "payoff": "player.payoff",
}
# In oTree's wide export, as in prisoner.3.player.cooperate. A user may leave out the round.
_WIDE = re.compile(r"(\w+)\.(?:(\d+)\.)?((?:player|group|subsession)\.\w+)")
# By role, the headings whose cells are joined to give it.
Roles = dict[str, list[str]]


def could_be(role: str, heading: str) -> bool:
    # oTree's participant.payoff is a total, and its session.config holds settings.
    if role not in ("condition", "agent") and heading.startswith(("participant.", "session.")):
        return heading == OTREE.get(role)
    return heading == OTREE.get(role) or bool(re.fullmatch(ROLES[role], plain(heading.rpartition(".")[2])))


def is_known_heading(given: Mapping[str, str], heading: str) -> bool:
    return plain(heading) in map(plain, given.values()) or any(could_be(role, heading) for role in ROLES)


def find_roles(log: Log, given: Mapping[str, str], excluded: Collection[str]) -> Roles:
    """Find each role's columns. A wide export is first rearranged, with a row for each round."""
    if unknown := given.keys() - ROLES.keys():
        raise InputError(f"in --column: {describe_unknown('role', min(unknown), ROLES, list_all=True)}")
    if any((found := _WIDE.fullmatch(heading)) and found[2] for heading in log.columns):
        _lengthen(log, given, excluded)
        given = {role: _WIDE.sub(r"\3", name) for role, name in given.items()}
    roles = {
        role: [log.heading(part) for part in ([name] if name in log.columns else name.split("+"))]
        for role, name in given.items()
        if name
    }
    taken = {headings[0] for headings in roles.values() if len(headings) == 1}
    for role in (role for role in ROLES if role not in given):
        # A session stays one, even where it also gives the condition.
        found_as = _candidates(role, [heading for heading in log.columns if heading not in taken or role == "session"])
        if found_as and all(log.columns[each] == log.columns[found_as[0]] for each in found_as):
            roles[role] = found_as[:1]
        elif found_as and role not in _DISPENSABLE:
            raise InputError(
                f"{log.path}: the {role} could be in {' or '.join(found_as)}. Choose with --column {role}=NAME."
            )
    for role in (role for role in _REQUIRED if role not in roles):
        raise InputError(
            f"{log.path} has no column for the {role}. Name it with --column {role}=NAME, "
            f"from: {', '.join(log.columns):.1500}."
        )
    # Beside the other's move, a column "group" is as likely a treatment's group as a pair.
    if "other_action" in roles and "group" not in given and roles.get("group") != [OTREE["group"]]:
        roles.pop("group", None)
    # oTree writes a payoff of 0 if the app sets none.
    if "payoff" in roles and len(set(log.columns[roles["payoff"][0]]) - {""}) == 1:
        del roles["payoff"]
    return roles


def _candidates(role: str, headings: Collection[str]) -> list[str]:
    found = [heading for heading in headings if could_be(role, heading)]
    return [each for each in found if each == OTREE.get(role)] or [e for e in found if plain(e) == plain(role)] or found


def _lengthen(log: Log, given: Mapping[str, str], excluded: Collection[str]) -> None:
    """Give each round of the game's app its own rows. What other apps recorded stays with the participant."""
    rounds: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    for heading in log.columns:
        if (found := _WIDE.fullmatch(heading)) and found[2]:
            rounds[found[1], int(found[2])][found[3]] = heading
    action = given.get("action", "")
    named = _WIDE.fullmatch(action)

    def holds_action(app: str, name: str) -> bool:
        if named:
            return (app, name) == (named[1], named[3])
        return name == action if action else could_be("action", name)

    played = {place: names for place, names in rounds.items() if any(holds_action(place[0], name) for name in names)}
    apps = list(dict.fromkeys(app for app, _ in played))
    if not apps or (len(apps) > 1 and "app" not in "+".join([*given.values(), *excluded]).split("+")):
        fields = [f"{app}.{name}" for (app, number), names in rounds.items() if number == 1 for name in names]
        raise InputError(
            f"{log.path}: {'several apps hold' if apps else 'no app holds'} the moves. Name the field with "
            "--column action=APP.player.FIELD or, if each app is a match, add --column match=app. "
            f"It has: {', '.join(fields):.1500}."
        )
    wide, size = log.columns, len(log.lines)
    moved = {heading for names in played.values() for heading in names.values()}
    # Other apps' later rounds would each repeat on every row.
    moved |= {heading for (_, number), names in rounds.items() if number > 1 for heading in names.values()}
    log.lines = list(log.lines) * len(played)
    log.columns = {heading: list(cells) * len(played) for heading, cells in wide.items() if heading not in moved}
    for name in dict.fromkeys(name for names in played.values() for name in names):
        parts = (wide[names[name]] if name in names else [""] * size for names in played.values())
        log.columns[name] = [cell for part in parts for cell in part]
    log.columns["app"] = [app for app, _ in played for _ in range(size)]
    log.columns[OTREE["round"]] = [str(number) for _, number in played for _ in range(size)]
