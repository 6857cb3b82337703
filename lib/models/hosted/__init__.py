"""Models behind an HTTP API, through the official SDKs."""
