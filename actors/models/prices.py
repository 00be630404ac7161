"""What a call costs, in US dollars."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from actors.models.config import ModelConfig, Price
from actors.models.provider import Reply


class Usage(NamedTuple):
    """A call's token counts. Input includes what was read from the cache and written to it."""

    input: int
    output: int
    cached: int = 0
    cache_written: int = 0

    @staticmethod
    def of(reply: Reply) -> "Usage | None":
        total, output = reply.input_tokens, reply.output_tokens
        if total is None or output is None or min(total, output) < 0:
            return None
        cached = min(max(reply.cached_tokens or 0, 0), total)
        return Usage(total, output, cached, min(max(reply.cache_write_tokens or 0, 0), total - cached))


Pricing = Callable[[Usage], float]
# OpenAI and Anthropic both bill a batch at half the price.
_BATCH_SHARE = 0.5


def _free(_: Usage) -> float:
    return 0.0


def pricing_of(config: ModelConfig, *, batched: bool | None = None) -> Pricing | None:
    """Return a model's pricing, or None if it is unknown. `batched` overrides the model's own setting."""
    pricing = _ordinary_pricing(config)
    if pricing and (config.is_batched if batched is None else batched):
        return partial(_cost_in_a_batch, pricing)
    return pricing


def _cost_in_a_batch(pricing: Pricing, usage: Usage) -> float:
    return _BATCH_SHARE * pricing(usage)


def _ordinary_pricing(config: ModelConfig) -> Pricing | None:
    """A list price holds only at the provider's own address."""
    if config.has_weights or config.is_person:
        return _free
    if config.price:
        return partial(_cost_at_price, config.price)
    if config.server != f"api.{config.provider}.com":
        return None
    listed = partial(_cost_at_list_price, config.provider, config.name)
    try:
        # An entry without token prices gives zero, which is not a price.
        return listed if listed(Usage(1000, 0)) and listed(Usage(0, 1000)) else None
    except LookupError:
        return None


def max_cost_of(pricing: Pricing, input_tokens: int, output_tokens: int) -> float:
    """Return the most that these tokens could cost. Writing the cache can cost more than plain input."""
    plain = Usage(input_tokens, output_tokens)
    return max(pricing(plain), pricing(plain._replace(cache_written=input_tokens)))


def _cost_at_price(price: Price, usage: Usage) -> float:
    cached = price.input if price.cached_input is None else price.cached_input
    written = price.input if price.cache_write is None else price.cache_write
    plain = usage.input - usage.cached - usage.cache_written
    return (
        plain * price.input + usage.cached * cached + usage.cache_written * written + usage.output * price.output
    ) / 1e6


def _cost_at_list_price(provider: str, name: str, usage: Usage) -> float:
    import genai_prices  # Its table ships in the package, and nothing is fetched.

    counts = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_written,
    )
    return float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
