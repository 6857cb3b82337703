"""Models behind an HTTP API, through the official SDKs."""

from .model import Hosted
from .server import Server
from .vendors import Anthropic, OpenAI

HOSTED: dict[str, type[Hosted]] = {"anthropic": Anthropic, "openai": OpenAI, "server": Server}
