"""The model of a seat that a policy under training answers."""

from actors.models.config import ModelConfig, Price

POLICY_PREFIX = "policy/"


class PolicyConfig(ModelConfig):
    """Its calls go to the caller of `text_env`. It has no provider, so no study can name it."""

    price: Price | None = Price(input=0, output=0)

    @property
    def version(self) -> int:
        return 1
