import pytest

from simulator import InputError
from tests.simulator.workflows.importing.logs import imported, play_of

FIELDS = ("player.id_in_group", "player.cooperate", "player.payoff", "group.id_in_subsession")
# Each participant's place in its group, move and group, by round. The last two never came, and no one played round 5.
ROUNDS = {
    "aaaa1111": ["1,1,0,1", "1,0,0,1", "1,1,0,1", "1,0,0,1", "1,,0,1"],
    "bbbb2222": ["2,0,0,1", "2,0,0,1", "1,,0,2", "2,1,0,1", "2,,0,1"],
    "cccc3333": ["1,1,0,2", "1,1,0,2", "2,0,0,1", "1,1,0,2", "1,,0,2"],
    "dddd4444": ["2,1,0,2", "2,1,0,2", "2,1,0,2", "2,0,0,2", "2,,0,2"],
    "eeee5555": ["1,,0,3"] * 5,
    "ffff6666": ["2,,0,3"] * 5,
}
PLAY = {
    "aaaa1111": ["cd:dd", "c:d", "d:c"],
    "bbbb2222": ["dd:cd", "-:c", "c:d"],
    "cccc3333": ["cc:cc", "d:c", "c:d"],
    "dddd4444": ["cc:cc", "c:-", "d:c"],
}


def per_app(supergames=None):
    lines = [
        f"participant.code,participant.payoff,{','.join(FIELDS)},subsession.round_number,session.code,subsession.x"
    ]
    for number in range(5):
        last = supergames[number] if supergames else ""
        lines += [f"{code},9,{cells[number]},{number + 1},s3ss10n0,{last}" for code, cells in ROUNDS.items()]
    return "\n".join(lines).replace("subsession.x", "subsession.sg" if supergames else "subsession.x")


def all_apps(*apps):
    headings = [f"{app}.{number}.{name}" for app in apps for number in range(1, 6) for name in FIELDS]
    lines = [",".join(["participant.code", "session.code", *headings, "survey.1.player.gender"])]
    return "\n".join(lines + [",".join([code, "s3ss10n0", *cells * len(apps), "f"]) for code, cells in ROUNDS.items()])


@pytest.mark.parametrize("text", [per_app(), per_app("11233"), all_apps("pd")])
def test_both_exports_give_the_matches_between_rematchings(text):
    assert play_of(imported(text)) == PLAY


def test_a_supergame_ends_a_match_even_if_the_partner_stays():
    assert play_of(imported(per_app("12344")))["aaaa1111"] == ["c:d", "d:d", "c:d", "d:c"]


def test_one_of_several_apps_must_be_chosen_and_a_survey_is_kept():
    text = all_apps("practice", "pd")
    with pytest.raises(InputError, match="several apps"):
        imported(text)
    results = imported(text, columns={"action": "pd.player.cooperate"})
    assert play_of(results) == PLAY
    assert set(results.subjects["survey.1.player.gender"].to_pylist()) == {"f"}
    assert play_of(imported(text, exclude={"app": "practice"}, columns={"condition": "app"})) == PLAY
