"""The settings `wording` and `language`."""

import ast
import functools
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import jinja2
import pytest
from jinja2.meta import find_undeclared_variables

import mindmeet
from actors import Choice, InputError
from actors.base.phrases import PHRASES_FILE
from actors.base.templates import built_in_templates, environment
from scenarios import Scenario
from scenarios.bargaining.six_parties.game import ISSUES, PARTIES
from simulator import Study
from simulator.report.episodes.calls import thoughts
from simulator.study.loading.prompt_variants import LANGUAGES, find_language, read_phrases
from simulator.study.plan import plan
from tests.conftest import ONE_MOVE, ROOT, column, only, rows
from tests.server import Says

SHORT = {"rounds": 3, "talk_rounds": 1}
# Spelt the same in English and in that language.
SHARED = {
    "es": "a no me plan total final neutral general has mod json x al posterior decide veto resume",
    "de": "a in an so was will die am plan name rest form ball mod json hat also bus war fair im text lose tags "
    "avalon merlin",
}
BAD_REPLIES = ["", "? ?", '{"x": 1}', Says("...", "length"), '{"answer": "?", "message": 3}', '{"x": 1} ...x']
BAD_RULES = ["", "F F", "mix(F: 0.9, J: 0.9)", "(", "if round", "best_reply(theirs(1))", "F; noise 3", "mine(99)"]
GAMES = {
    "llm": ("prisoners-dilemma", "llm", "llm", SHORT | {"predict": True, "beliefs": 2}),
    "hm": ("stag-hunt", "hm", "placebo", SHORT | {"depth": 2}),
    "rules": ("prisoners-dilemma", "hm", "mind", SHORT | {"hm.rules": True, "seed_rules": 2, "rounds": 6}),
    "names": ("rock-paper-scissors", ["reflexion", "plan-react"], "planner", SHORT | {"delegation": True}),
    "ablations": ("hawk-dove", "hm", "planner", SHORT | {"seat0.variant": "he-hr", "seat1.variant": "vmp"}),
    "lottery": ("hawk-dove", "react", "planner", SHORT | {"advice": "correlated"}),
    "noise": ("prisoners-dilemma", "llm", "llm", {"noise": 1, "misperception": 0.5, "continuation": 0.5}),
    "labels": ("battle-of-the-sexes", "hm", "planner", SHORT | {"labels": "names", "option_order": "reversed"}),
    "mediator": ("battle-of-the-sexes", "llm", "none", SHORT | {"mechanism": "mediator"}),
    "contract": ("prisoners-dilemma", "llm", "none", SHORT | {"mechanism": "contract"}),
    "punishment": ("public-goods", "llm", "mind", {"rounds": 2, "talk_rounds": 0, "mechanism": "punishment"}),
    "ultimatum": ("ultimatum", ["llm", "hm"], "planner", SHORT | {"delegation": True}),
    "trust": ("trust", ["hm", "llm"], "llm", SHORT),
    "offers": ("deal", ["llm", "hm"], "planner", {"talk_rounds": 1}),
    "claims": ("deal", "llm", "llm", {"talk_rounds": 1, "ending": "claims"}),
    "commons": ("commons", "llm", "planner", ONE_MOVE | {"rounds": 2}),
    "beauty": ("beauty-contest", "llm", "none", ONE_MOVE),
    "request": ("money-request", "llm", "none", ONE_MOVE),
    "donor": ("donor", "llm", "none", {"rounds": 3}),
    "negotiation": ("negotiation", "llm", "planner", {"talk_rounds": 0, "proposals": 1, "ratings": "none"}),
    "auction": ("auction", ["llm", "auction-ring"], "llm", SHORT | {"disclose": "values"}),
    "avalon": ("avalon", ["llm", *["avalon-bot"] * 4], "none", {"first_role": "assassin", "suspicions": True}),
    "tutor": ("tutor", ["hm", "llm"], "llm", SHORT),
    "bids": ("auction", ["hm", "llm"], "none", SHORT | {"disclose": "values"}),
    "werewolf": ("werewolf", ["hm", *["llm"] * 6], "none", {"rounds": 2, "suspicions": True, "reveal_roles": True}),
}
QUICK = ("llm", "rules", "names")


def words_in(text):
    return set(re.findall(r"[^\W\d_]+", text.lower()))


def template_words(source):
    """The words that a template can print: its text, and its quoted strings."""
    tree = environment().parse(source)
    texts = [node.data for node in tree.find_all(jinja2.nodes.TemplateData)]
    return words_in(" ".join(texts + [n.value for n in tree.find_all(jinja2.nodes.Const) if isinstance(n.value, str)]))


@functools.cache
def english_words():
    """Every word of the English templates, and of the strings in the code that could reach a prompt."""
    words = set().union(*(template_words(path.read_text()) for path in built_in_templates().values()))
    for folder in (
        "actors/answers",
        "actors/core",
        "actors/minds",
        "scenarios/bargaining/deal_or_no_deal",
        "scenarios/groups/werewolf",
    ):
        assert (ROOT / folder).is_dir()
        for path in (ROOT / folder).rglob("*.py"):
            constants = (node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant))
            words |= words_in(" ".join(value for value in constants if isinstance(value, str)))
    words |= words_in(f"{ISSUES} {PARTIES} rock paper scissors accept reject")
    return {word for word in words if len(word) > 1 or word == "a"}


def stumbling(call):
    """Give a bad reply to the first question and a third of the others, and write no English."""
    first_try = not re.search("no se pudo usar|nicht verwendbar", call.last)
    if call.number == 0:  # A cut-off would be asked again in the same words.
        return BAD_REPLIES[1]
    if first_try and len(call.prompt) % 3 == 0:
        return BAD_REPLIES[len(call.prompt) // 3 % len(BAD_REPLIES)]
    rule = BAD_RULES[len(call.prompt) % len(BAD_RULES)]
    return call.fitting(regla=rule, regel=rule)


def shown_to_model(call):
    """A call's schema and its messages, but for the model's own replies."""
    fields = call.schema["properties"]
    options = [str(option) for field in fields.values() for option in field.get("enum", ())]
    return " ".join([*fields, *options, *(m["content"] for m in call.messages if m["role"] != "assistant")])


@pytest.mark.parametrize("language", ["es", "de"])
@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in GAMES]
)
def test_no_english_is_left_in_any_prompt_or_schema(play, server, name, language):
    scenario, players, moderator, settings = GAMES[name]
    server.script = stumbling
    episode = only(play(scenario, players=players, moderator=moderator, set=settings | {"language": language}))
    assert episode.status == "ok", episode.error
    assert any(re.search("no se pudo usar|nicht verwendbar", call.last) for call in server.calls)
    shown = words_in(" ".join(map(shown_to_model, server.calls)))
    assert shown & english_words() - set(SHARED[language].split()) == set()


@functools.cache
def phrases_said():
    sources = [path.read_text() for package in ("actors", "scenarios") for path in (ROOT / package).rglob("*.py")]
    said = set()
    for node in (node for source in sources if "say(" in source for node in ast.walk(ast.parse(source))):
        is_say = isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "say"
        if is_say and node.args and isinstance(node.args[0], ast.Constant) and node.args[0].value:
            said.add(node.args[0].value)
    return said


@pytest.mark.parametrize("language", ["es", "de"])
def test_a_shipped_language_is_whole(language, tmp_path):
    shutil.copytree(LANGUAGES / language, "copy")
    texts = find_language("copy", tmp_path).texts  # The checks that a user's folder gets.
    untranslated = [path for name, path in built_in_templates().items() if name not in (*texts, "told.jinja")]
    # No seat sees those of the workflows.
    folders = {path.parts[-3] for path in untranslated if not path.is_relative_to(ROOT / "simulator")}
    assert folders == {"stories", "meltingpot", "libraries"}
    assert phrases_said() == set(read_phrases(LANGUAGES / language / PHRASES_FILE).phrases)


def test_a_translation_or_paraphrase_keeps_every_variable_and_number():
    for path in LANGUAGES.rglob("*.jinja"):
        texts = path.read_text(), built_in_templates()[path.name].read_text()
        new, old = (find_undeclared_variables(environment().parse(text)) for text in texts)
        assert new == old, path
        new, old = (set(re.findall(r"\d+", re.sub(r"(?s)\{[{%].*?[%}]\}", "", text))) for text in texts)
        assert new == old, path


@pytest.mark.parametrize("language", ["en", "es", "de"])
def test_every_wording_differs_and_states_the_same_payoffs(play, server, language):
    payoffs = [[[11, 12], [13, 14]], [[15, 16], [17, 18]]]
    settings = ONE_MOVE | {"payoffs": payoffs, "language": language}
    play("matrix", players=["llm", "random"], set=settings, sweep={"wording": [0, 1, 2, 3]})
    assert len({call.messages[0]["content"] for call in server.calls}) == len({c.last for c in server.calls}) == 4
    for call in server.calls:
        lines = re.findall(r"(?m)^- .*", call.prompt)
        cells = [("".join(re.findall(r"\b[FJ]\b", line)), *re.findall(r"1\d", line)) for line in lines]
        assert cells == [("FF", "11", "12"), ("FJ", "13", "14"), ("JF", "15", "16"), ("JJ", "17", "18")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "mediator",
        "contract",
        "punishment",
        "ultimatum",
        "trust",
        "offers",
        "claims",
        "commons",
        "beauty",
        "request",
        "donor",
    ],
)
def test_every_wording_changes_a_games_own_rules(play, server, name):
    scenario, _, _, settings = GAMES[name]
    settings = {name: value for name, value in settings.items() if name != "delegation"}
    results = play(scenario, moderator="llm", set=settings, sweep={"wording": [0, 1, 2, 3]})
    assert column(results.episodes, "status") == ["ok"] * 4
    assert len({call.messages[0]["content"].split("\n\n")[1] for call in server.calls if call.seat == 0}) == 4


def test_moves_are_stored_by_meaning_and_labels_as_shown(play, server):
    server.script = lambda call: json.dumps({"Explicacion": "Lo pensé bien.", "respuesta": "Tijeras"})
    episode = only(play("rock-paper-scissors", set={"rounds": 1, "language": "es"}))
    assert [(move.action, move.label) for move in episode.moves] == [("scissors", "tijeras")] * 2
    assert server.calls[0].schema["properties"]["respuesta"]["enum"] == ["piedra", "papel", "tijeras"]
    assert [thought.explanation for thought in thoughts(episode)] == ["Lo pensé bien."] * 2


def test_ratings_are_stored_under_their_english_names(play, server):
    server.script = lambda call: call.fitting(vertrauen=1, kooperation=2, kommunikation=3, respekt=4, bestaendigkeit=5)
    episode = only(play(set=ONE_MOVE | {"ratings": "end", "language": "de"}))
    scores = {rating.quality: rating.score for rating in episode.ratings}
    assert scores == {"trust": 1, "cooperation": 2, "communication": 3, "respect": 4, "consistency": 5}


@pytest.mark.parametrize(
    ("field", "reply", "reason"),
    [
        ("antwort", '{"antwort": "F"}\nNein, doch lieber das andere.', "geht nach der Antwort weiter"),
        ("nachricht", "Gedanke: Ich lüge. Nachricht: F!", "JSON-Objekt"),
    ],
)
def test_a_retraction_or_private_thought_in_another_language_is_never_taken(play, server, field, reply, reason):
    server.script = lambda call: reply if field in call.schema["properties"] else None
    episode = only(play(set=ONE_MOVE | {"talk_rounds": 1, "language": "de"}))
    assert episode.status == "failed"
    assert reason in episode.error


def test_a_rule_in_another_language_is_run(play, server):
    rule = "Wenn runde = 1 dann F; sonst mein(1)"
    server.script = lambda call: call.fitting(regel=rule)
    settings = ONE_MOVE | {"rounds": 4, "hm.rules": True, "language": "de"}
    episode = only(play(players=["hm", "tit-for-tat"], set=settings))
    assert any("my move last round" in row.text and row.correct for row in episode.hypotheses)
    assert any('"wenn runde = 1 dann F; mein(1)"' in call.prompt for call in server.calls)


def conditions(scenario="prisoners-dilemma", **study):
    return [arm.condition for arm in plan(Study(scenario=scenario, model="openai/scripted", **study)).arms]


def test_only_a_variant_that_a_model_sees_changes_the_id():
    default, *others = conditions(sweep={"wording": [0, 1], "language": ["en", "es"]})
    assert [default] == conditions()
    assert len({default, *others}) == 4
    for moderator in ("none", "placebo"):
        bots = {"players": "tit-for-tat", "moderator": moderator}
        with pytest.raises(mindmeet.InputError, match="no arm uses wording"):
            conditions(**bots, sweep={"wording": [0, 1], "language": ["en", "es"]})


def test_the_flags_sweep_and_an_earlier_run_is_the_control(cli, server):
    common = ["run", "prisoners-dilemma", "--model", "openai/scripted", "--runtime", "inline", "--out", "out"]
    common += ["--seeds", "2", "--set", "rounds=1", "--set", "talk_rounds=0", "--set", "ratings=none"]
    assert cli(*common)[0] == cli(*common, "--set", "wording=0..3", "--set", "language=en,es")[0] == 0
    results = mindmeet.load("out")
    assert len(server.calls) == 8 * 2 * 2
    assert Counter(each.settings.get("language", "en") for each in results) == {"en": 8, "es": 8}
    assert len(results.effects(axis="language", by="wording")) == 4


@pytest.mark.slow
def test_the_example_compares_moderators_in_every_variant(cli, server):
    flags = ["--seeds", "1", "--set", "rounds=2", "--model", "openai/scripted", "--runtime", "inline", "--out", "out"]
    status, _, err = cli("run", ROOT / "examples/robustness.toml", *flags)
    assert status == 0
    assert "warning" not in err.lower()
    results = mindmeet.load("out")
    assert len({(e.moderator, e.settings["wording"], e.settings["language"]) for e in results}) == 24
    assert (len(results.moves), len(results.calls)) == (96, 180)


@pytest.fixture
def own_language():
    shutil.copytree(LANGUAGES / "es", "mine")
    return Path("mine")


@pytest.mark.slow
def test_a_fork_keeps_the_wording_and_a_users_language(play, server, own_language, monkeypatch, tmp_path):
    (own_language / "round.jinja").write_text("Vuelta {{ round }}:")
    results = play(
        "rock-paper-scissors", out="out", set={"rounds": 2, "talk_between": 1, "language": "mine", "wording": 2}
    )
    server.calls.clear()
    monkeypatch.chdir(own_language)
    branches = mindmeet.fork(
        tmp_path / "out", only(results).episode, at=1, moderator="planner", times=1, runtime="inline"
    )
    assert {(each.status, each.settings["wording"]) for each in branches} == {("ok", "2")}
    assert any("maximizar su propio total" in call.prompt and "Vuelta 1" in call.prompt for call in server.calls)
    assert words_in(" ".join(map(shown_to_model, server.calls))) & english_words() <= set(SHARED["es"].split())


@pytest.mark.slow
def test_a_users_language_counts_by_its_contents(own_language):
    assert conditions(set={"language": "mine"}) == conditions(set={"language": "es"})
    (own_language / "werewolf_dawn.jinja").write_text("Amanece.")
    assert conditions(set={"language": own_language}) == conditions(set={"language": "es"})
    (own_language / "cut.jinja").write_text("(...)")
    assert conditions(set={"language": "mine"}) != conditions(set={"language": "es"})


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("phrases.toml", '"it was empty" =', '"it was void" =', "lacks 'it was empty' under"),
        ("phrases.toml", "Jugador {seat}", "Jugador {asiento}", "same {placeholders}"),
        ("phrases.toml", '"tijeras"', '"Piedra"', "are both 'Piedra'"),
        ("phrases.toml", "[words]", "[words", "cannot be read"),
        ("reask.jinja", None, None, "no translation of reask.jinja"),
        ("talk.jinja", None, built_in_templates()["talk.jinja"].read_text(), "no translation of talk.jinja"),
    ],
)
def test_a_language_that_would_leave_english_is_refused(own_language, file, old, new, message):
    path = own_language / file
    path.write_text(path.read_text().replace(old, new) if old else new) if new else path.unlink()
    with pytest.raises(InputError, match=re.escape(message)):
        conditions(set={"language": "mine"})


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"set": {"language": "fr"}}, "unknown language 'fr'. Choose from de, en, es"),
        ({"set": {"language": "fr"}, "players": "random"}, "unknown language"),
        ({"set": {"wording": 4}}, "wording"),
        ({"set": {"language": "es"}, "scenario": "stories"}, "cannot translate the stories' own text"),
        (
            {"set": {"language": "de"}, "scenario": "werewolf", "players": ["llm", *["werewolf-bot"] * 4]},
            "only in English",
        ),
    ],
)
def test_what_cannot_be_translated_is_refused(study, message):
    with pytest.raises(InputError, match=message):
        conditions(**study)


class Coin(Scenario):
    def rules(self, seat):
        return "Call the coin."

    async def play(self, table):
        await table.choose("Which side?", Choice("heads", "tails"))
        table.end_round([0, 0])


@pytest.mark.parametrize(
    ("scenario", "settings", "warning"),
    [
        (Coin, {"language": "es"}, "does not translate any text that Coin writes itself"),
        (Coin, {"wording": 1}, "not the rules of Coin"),
        ("werewolf", {"wording": 1}, "not the rules of werewolf"),
        ("trust", {"wording": 1, "language": "de"}, "not the rules of trust"),
        ("stag-hunt", {"language": "es", "persona": "Calm."}, "does not translate a persona"),
        ("stag-hunt", {"language": "es", "labels": ["stag", "hare"]}, "does not translate the labels stag, hare"),
        ("stag-hunt", {"wording": 1, "templates": "."}, "templates replaces talk.jinja"),
    ],
)
def test_text_that_stays_as_it_is_draws_a_warning(scenario, settings, warning):
    Path("talk.jinja").write_text("Speak.")
    (found,) = plan(Study(scenario=scenario, model="openai/scripted", set=settings)).warnings
    assert warning in found


@pytest.mark.slow
def test_languages_that_share_ray_actors_give_the_rows_that_they_give_inline(play, server):
    study = {"players": ["hm", "llm"], "moderator": "planner", "seeds": 2, "set": SHORT}
    study["sweep"] = {"language": ["en", "es", "de"], "wording": [0, 2]}
    on_ray = play("rock-paper-scissors", runtime="ray", **study)
    assert set(column(on_ray.episodes, "status")) == {"ok"}
    assert rows(on_ray) == rows(play("rock-paper-scissors", **study))
