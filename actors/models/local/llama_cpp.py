"""Runs a GGUF model in this process, on llama.cpp."""

import asyncio
import json
import os
import re
import secrets
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import msgspec
import psutil

from actors.base.errors import InputError, describe_unknown
from actors.models import weights
from actors.models.chat_completions import read_response, request_body, response_format
from actors.models.chat_template import ThinkingMode, format_fixed_date, unless_it_thought
from actors.models.config import ModelConfig
from actors.models.local.grammar import enforced_schema
from actors.models.local.preparation import PreparedModel
from actors.models.local.template import can_think, thinking_switch
from actors.models.provider import (
    OPEN_WEIGHTS_TEMPERATURE,
    PermanentError,
    Reply,
    Request,
    empty_reply,
    engine_stop_reason,
    merged,
    standard_schema,
)
from actors.models.reply_checks import hard_question

# Memory for a whole window is taken at the start, for each call of a batch.
_DEFAULT_WINDOW, _THINKING_WINDOW = 16_384, 32_768
_MAX_CACHE_MIB = 2048
_PROBE_TOKENS = 16
_DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# llama.cpp's own defaults would cut off the unlikely tokens.
_WHOLE_DISTRIBUTION = {"temperature": OPEN_WEIGHTS_TEMPERATURE, "top_p": 1.0, "top_k": 0, "min_p": 0.0}


class LlamaCpp:
    def __init__(self, config: ModelConfig, prepared: PreparedModel) -> None:
        self._config = config
        self._prepared = prepared
        self.window = _window(config, prepared)
        self._threads = ThreadPoolExecutor(max_workers=config.batch)
        self._server: Any = None
        self._seen_seats: deque[tuple[str, int | None]] = deque(maxlen=1024)
        self._name = weights.served_name(config.name)
        self._served_by = f"llama.cpp (xllamacpp {version('xllamacpp')}), {prepared.quantisation}"
        if _uses_gpu(config, prepared):
            self._served_by += ", on a GPU"
        self._switch = thinking_switch(config, prepared)
        self._thinks_under_schema: dict[str | None, bool] = {}

    async def start(self) -> None:
        import xllamacpp

        try:
            parameters = server_parameters(self._config, self._prepared)
            self._server = await asyncio.get_running_loop().run_in_executor(self._threads, xllamacpp.Server, parameters)
        except (ValueError, RuntimeError) as error:
            raise self._permanent_error(error) from None

    async def complete(self, request: Request) -> Reply:
        mode = await self._switch.mode(request.reasoning_effort)
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._answer, request, mode)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._server = None

    def _answer(self, request: Request, mode: ThinkingMode) -> Reply:
        constrained = bool(request.schema) and self._config.structured != "never"
        if constrained and mode.thinks:
            constrained = self._schema_allows_thinking(request.reasoning_effort, mode)
        reply = self._complete(mode.adapt(request, self._config), mode, constrained)
        if mode.opened_by and reply.text and not (constrained or reply.thinking or reply.text.lstrip().startswith("{")):
            # Without its opening tag, thinking that is never closed would pass for the reply.
            reply = msgspec.structs.replace(reply, text=mode.opened_by + reply.text)
        return unless_it_thought(reply, request, self._config)

    def _schema_allows_thinking(self, effort: str | None, mode: ThinkingMode) -> bool:
        """Try it once. Where llama.cpp does not know a model's thinking tags, a schema binds from the first token."""
        if effort not in self._thinks_under_schema:
            probe = mode.adapt(hard_question(effort, seed=0), self._config)
            probe = msgspec.structs.replace(probe, max_tokens=_PROBE_TOKENS, temperature=0.0)
            self._thinks_under_schema[effort] = bool(self._complete(probe, mode, constrained=True).thinking)
        return self._thinks_under_schema[effort]

    def _complete(self, request: Request, mode: ThinkingMode, constrained: bool) -> Reply:
        try:
            response = self._server.handle_chat_completions(self._body(request, mode, constrained))
        except (ValueError, RuntimeError) as error:
            raise self._permanent_error(error) from None
        if failure := response.get("error"):
            if failure["type"] == "exceed_context_size_error":
                return empty_reply("overflow", self._name)
            if "does not match the expected" in failure["message"]:  # The template's parser could not read this reply.
                return Reply("", "other", self._name, served_by=self._served_by)
            raise self._permanent_error(failure["message"])
        reply = read_response(response, self._name, constrained)
        stop_reason = engine_stop_reason(reply.stop_reason, reply.output_tokens or 0, request)
        return msgspec.structs.replace(reply, model=self._name, stop_reason=stop_reason, served_by=self._served_by)

    def _body(self, request: Request, mode: ThinkingMode, constrained: bool) -> dict[str, Any]:
        body = merged(_WHOLE_DISTRIBUTION | request_body(request), self._config.extra_body)
        body |= {"max_tokens": request.max_tokens, "chat_template_kwargs": mode.arguments}
        if mode.needs_tag:  # llama.cpp continues this turn from inside its thinking.
            body["messages"] = [*body["messages"], {"role": "assistant", "content": "", "reasoning_content": "\n"}]
        if self._should_skip_cache(request):
            body["cache_prompt"] = False
        if request.top_logprobs:  # Probabilities are left out if the sampled token is only a part of a character.
            return body | {"top_k": 1}
        if not constrained:
            return body
        if mode.thinks:  # llama.cpp applies a response_format only after the thinking.
            return body | {
                "response_format": response_format(standard_schema(request.schema, lambda _: {"minLength": 1}))
            }
        schema = enforced_schema(request.schema, obeys_word_limits=not self._prepared.is_small)
        # Its grammar for a response_format would also allow a code fence, which small models waste tokens on.
        grammar = f"%llguidance {{}}\nstart: %json {json.dumps(schema)}"
        # All that this grammar allows is the reply, though llama.cpp takes it for thinking with some templates.
        return body | {"grammar": grammar, "reasoning_format": "none"}

    def _should_skip_cache(self, request: Request) -> bool:
        """Record the request's seat, and return whether this is its first prompt to a small model.

        What a seat's first prompt finds cached depends on which seat of the last episode answered last. A small model
        reads it again in a second, and then even the counts of cached tokens repeat.
        """
        seat = (request.route.episode, request.route.seat)
        if not self._prepared.is_small or not request.route.episode or seat in self._seen_seats:
            return False
        self._seen_seats.append(seat)
        return True

    def _permanent_error(self, error: object) -> PermanentError:
        cause = " ".join(str(error).split())[:300]
        return PermanentError(f"llama.cpp cannot run {self._config.spec} ({cause}). Check the model and its settings.")


def server_parameters(config: ModelConfig, prepared: PreparedModel) -> Any:
    """Build llama.cpp's server parameters. Raise InputError for an entry of `engine` that it does not take."""
    import xllamacpp

    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(prepared.path)
    parameters.chat_template = _DATE_CALL.sub(lambda call: repr(format_fixed_date(call[2])), prepared.chat_template)
    parameters.n_parallel = config.batch
    parameters.n_ctx = config.batch * _window(config, prepared)
    uses_gpu = _uses_gpu(config, prepared)
    # With -1, llama.cpp moves as many layers to the GPU as fit.
    parameters.n_gpu_layers, parameters.fit_params = (-1, True) if uses_gpu else (0, False)
    parameters.verbosity, parameters.offline = 0, True
    # The server always opens a port on loopback. We call it directly, and the key keeps everyone else out.
    parameters.api_keys, parameters.ui, parameters.endpoint_slots = [secrets.token_hex()], False, False
    parameters.cache_ram_mib = min(psutil.virtual_memory().total >> 23, _MAX_CACHE_MIB)
    # Otherwise a prompt that resembles the last one overwrites it, instead of fetching its own from the cache.
    parameters.slot_prompt_similarity = 0.0
    if config.batch == 1 and not uses_gpu:
        # With two different cache types one attention kernel does all the work, so a token's values do not depend on
        # what was cached or on how the prompt was split. Otherwise faster kernels take turns, and round differently.
        # CUDA builds lack that kernel, and would silently run it on the CPU.
        parameters.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
        parameters.cache_type_k = xllamacpp.ggml_type.GGML_TYPE_BF16
    if prepared.is_small:
        # Guessing that the text repeats itself, and checking several tokens at once, changes no reply.
        parameters.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        parameters.speculative.ngram_simple.size_n, parameters.speculative.ngram_simple.size_m = 4, 8
    for name, value in {"n_threads": _thread_count(), **config.engine}.items():
        targets = [parameters.cpuparams, parameters.cpuparams_batch] if name == "n_threads" else [parameters]
        if not hasattr(targets[0], name):
            problem = describe_unknown("llama.cpp parameter", name, ["n_threads", *dir(parameters)])
            raise InputError(f"in engine: {problem}")
        try:
            for target in targets:
                setattr(target, name, value)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"llama.cpp does not take this value for {name} ({error}). Change engine.") from None
    return parameters


def _window(config: ModelConfig, prepared: PreparedModel) -> int:
    default = _THINKING_WINDOW if can_think(prepared.chat_template) else _DEFAULT_WINDOW
    return min(config.context_window or default, prepared.window)


def _uses_gpu(config: ModelConfig, prepared: PreparedModel) -> bool:
    """Whether any layer runs on a GPU. A small model is fast enough on the CPU, where its runs repeat exactly."""
    import xllamacpp

    if config.engine.get("n_gpu_layers", 0 if prepared.is_small else -1) == 0:
        return False
    return any(device["type"].name.endswith("GPU") for device in xllamacpp.get_device_info())


def _thread_count() -> int:
    """Return at most one thread for each core. llama.cpp's threads wait for each other, so more is far slower."""
    if (asked := os.environ.get("LLAMA_ARG_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    return min(psutil.cpu_count(logical=False) or allowed, allowed, 16)
