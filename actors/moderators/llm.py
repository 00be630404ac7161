"""The language-model moderator."""

from actors import Ask, Moderator, agent_context


class LLMModerator(Moderator):
    """A neutral language model that aims at the fairest outcome."""

    _version = 1
    uses_model = True

    async def speak(self, ask: Ask) -> str:
        message: str = await self.ask_model(ask.question, ask.spec, purpose="talk", remember=True)
        return message

    async def question(self, ask: Ask) -> str:
        context = agent_context(self)
        message: str = await context.ask(ask.question, ask.spec, "question", target=ask.target, remember=True)
        return message
