"""An agent built on Pydantic AI, which keeps private notes for each seat. It needs `pydantic-ai-slim[openai]`.

mindmeet run stag-hunt --model examples/outside_agent.py:NoteTaker/MODEL --set model.api_key_env=OPENAI_API_KEY
"""

import json
import os

from openai import AsyncOpenAI
from pydantic_ai import Agent, RunContext, RunUsage, UsageLimits, exceptions
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from mindmeet import (
    ModelConfig,
    NoReplyError,
    PermanentError,
    Provider,
    RateLimitError,
    Reply,
    Request,
    TransientError,
)

# Pydantic AI would otherwise print a banner, and ask its makers' server for updates.
os.environ["PYDANTIC_AI_NO_BANNER"] = os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"

PASSING = (exceptions.ModelServerError, exceptions.ModelUnavailableError, exceptions.ModelConnectionError)


def write_note(context: RunContext[list[str]], note: str) -> str:
    """Write down something to remember in later turns. No other player sees it."""
    context.deps.append(note)
    return "Noted."


def as_history(message):
    if message.role == "assistant":
        return ModelResponse([TextPart(message.content)])
    return ModelRequest([(SystemPromptPart if message.role == "system" else UserPromptPart)(message.content)])


class NoteTakerConfig(ModelConfig):
    notes_kept: int = 20
    steps: int = 4


class NoteTaker(Provider):
    config_class = NoteTakerConfig

    def __init__(self, config, warn):
        super().__init__(config, warn)
        # mindmeet does the retrying, and keeps the time limit.
        self.client = AsyncOpenAI(base_url=config.address, api_key=config.key or "none", max_retries=0, timeout=None)
        model = OpenAIChatModel(config.name, provider=OpenAIProvider(openai_client=self.client))
        self.agent = Agent(model, deps_type=list, tools=[write_note])
        self.agent.instrument = False

    async def complete(self, request: Request) -> Reply:
        # The notes come with the request and leave with the reply, so no retry, resume or fork can put them wrong.
        notes, usage = json.loads(request.memory or "[]"), RunUsage()
        try:
            text, stop_reason = await self.think(request, notes, usage)
        except exceptions.ModelContextWindowExceededError:
            text, stop_reason = "", "overflow"
        except exceptions.OutputTokenLimitExceeded:
            text, stop_reason = "", "length"
        except exceptions.ContentFilterError:
            text, stop_reason = "", "refusal"
        except (exceptions.ModelRateLimitError, *PASSING) as error:
            # Steps that were answered before the fault are billed, and a budget must know that.
            free = RateLimitError if isinstance(error, exceptions.ModelRateLimitError) else TransientError
            raise (NoReplyError if usage.input_tokens else free)(str(error), error.retry_after) from None
        except exceptions.ModelAPIError as error:
            raise PermanentError(str(error)) from None
        except (exceptions.UsageLimitExceeded, exceptions.UnexpectedModelBehavior):
            text, stop_reason = "", "other"
        return Reply(
            text,
            stop_reason,
            self.config.name,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            memory=json.dumps(notes[-self.config.notes_kept :]),
        )

    async def think(self, request, notes, usage):
        *history, question = request.messages
        settings = {name: getattr(request, name) for name in ("max_tokens", "seed", "temperature", "top_p")}
        settings["openai_reasoning_effort"] = request.reasoning_effort
        result = await self.agent.run(
            question.content + (f"\nYour private notes: {json.dumps(notes)}" if notes else ""),
            message_history=[as_history(message) for message in history],
            deps=notes,
            model_settings={name: value for name, value in settings.items() if value is not None},
            usage=usage,
            usage_limits=UsageLimits(request_limit=self.config.steps),
        )
        return result.output, {"length": "length", "content_filter": "refusal"}.get(
            result.response.finish_reason, "stop"
        )

    async def close(self):
        await self.client.close()
