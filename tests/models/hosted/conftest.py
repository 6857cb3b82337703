"""Every test in this folder can use the `server` fixture, a fake model service."""

from tests.support.loopback_runs import loopback  # noqa: F401
