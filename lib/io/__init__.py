"""Reaches outside the program: prints messages, reads API keys, and writes files whole or not at all."""
