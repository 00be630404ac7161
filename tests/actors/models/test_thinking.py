"""Thinking, in whatever format, is stored and reaches no other seat."""

import pytest

from actors.models.chat_template import always_thinks
from actors.models.thinking import open_thinking_tag, split_thinking
from tests.conftest import ONE_MOVE, only
from tests.server import Says

SOLO = ["llm", "always-cooperate"]


@pytest.mark.parametrize(
    "template",
    [
        "<think>PRIVATE</think>%s",
        "PRIVATE</think>\n\n%s",
        "[THINK]PRIVATE[/THINK]%s",
        "\u25c1think\u25b7PRIVATE\u25c1/think\u25b7%s",
        "<seed:think>PRIVATE</seed:think>%s",
        "<thought>PRIVATE</thought>%s",
        "<scratchpad>PRIVATE</scratchpad>%s",
        '<|think|>PRIVATE {"message": "draft"}<|end|><|begin|>assistant<|content|>%s',
        "<think>PRIVATE\n</think>\n<answer>\n%s\n</answer>",
        "<think>PRIVATE</think><response>%s</response>",
        "Here is my thought process: PRIVATE Here is my response: %s",
        "Here are my reasoning steps:\nPRIVATE\n[BEGIN FINAL RESPONSE]\n%s\n[END FINAL RESPONSE]",
        "<|START_THINKING|>PRIVATE<|END_THINKING|><|START_RESPONSE|>%s<|END_RESPONSE|>",
        "<|channel>thought\nPRIVATE<channel|>%s",
        "PRIVATE<|close|>think<|sep|><|open|>response<|sep|>%s<|close|>response<|sep|>",
        "<|channel|>analysis<|message|>PRIVATE<|end|><|start|>assistant<|channel|>final<|message|>%s<|return|>",
        "<|channel|>commentary<|message|>PRIVATE<|end|><|channel|>final <|constrain|>json<|message|>%s",
        "<|channel|>final<|message|>%s<|end|><|start|>assistant<|channel|>analysis<|message|>PRIVATE",
        "analysisPRIVATE.assistantfinal%s",
        'analysis PRIVATE {"message": "draft"}assistantcommentaryPRIVATEassistantfinal%s',
    ],
)
@pytest.mark.parametrize("reply", ["Let us both play F.", '{"message": "Let us both play F."}'])
def test_thinking_in_any_format_is_split_off(template, reply):
    said, thinking = split_thinking(template % reply)
    assert said == reply
    assert "PRIVATE" in thinking


@pytest.mark.parametrize(
    "unfinished",
    ["<think>PRIVATE", "analysisPRIVATE", "<|channel|>analysis<|message|>PRIVATE<|end|>", "thought\nPRIVATE. Play F."],
)
def test_thinking_that_never_ends_is_no_message(play, server, unfinished):
    server.script = lambda call: unfinished if call.kind == "message" and not call.is_reask else None
    episode = only(play(set={"rounds": 1, "talk_rounds": 1}))
    assert episode.status == "ok"
    assert not any("PRIVATE" in call.prompt for call in server.calls)


@pytest.mark.parametrize(
    "plain",
    ["Analysis shows that F is best.", "Here is my response: F.", "I thought\nabout it.", "F [thinking_face] ok?"],
)
def test_ordinary_words_are_not_taken_for_thinking(plain):
    assert split_thinking(plain) == (plain, "")


@pytest.mark.parametrize("opening", ["thought\n", "Here's my thought process: "])
def test_json_that_ends_unmarked_thinking_is_the_reply(opening):
    reply = '{"plan": [{"do": "wait"}]}'
    assert split_thinking(f'{opening}PRIVATE {{"draft": 1}}\n{reply}') == (reply, 'PRIVATE {"draft": 1}')


@pytest.mark.parametrize(
    ("template", "thinks"),
    [
        ("{% if add_generation_prompt %}<|Assistant|><think>\n{% endif %}", True),
        ("{% if add_generation_prompt %}<|start|>assistant{% endif %}", True),
        ("{% if add_generation_prompt %}{% if not enable_thinking %}<think></think>{% endif %}{% endif %}", False),
        (
            "{{ messages[0].content.split('</think>')[-1] }}<think>{% if add_generation_prompt %}assistant{% endif %}",
            False,
        ),
    ],
)
def test_a_template_shows_whether_its_model_always_thinks(template, thinks):
    assert always_thinks(template) is thinks


def test_thinking_that_the_chat_template_began_is_recognised():
    assert (open_thinking_tag("<|assistant|><think>\n"), open_thinking_tag("<|assistant|><think>\n\n</think>\n")) == (
        "<think>",
        "",
    )


def test_mistrals_thinking_parts_stay_private(play, server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "PRIVATE"}]}
    server.script = lambda call: Says([thought, {"type": "text", "text": call.fitting()}])
    (call,) = only(play(players=SOLO, set=ONE_MOVE)).calls
    assert (call.thinking, "PRIVATE" in call.reply) == ("PRIVATE", False)
