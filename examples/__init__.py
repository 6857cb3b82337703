"""These programs show how to test and ship an agent that has a memory. Run one with `python -m examples.NAME`.

- `lessons` tests an agent that writes down a lesson after each reward. It needs no download, so read it first.
- `langgraph_store` and `mem0_store` test agents whose memories are kept by those libraries.
- `minilm_router` searches for the best memory for a small embedding model.
- `web_service` serves an agent whose memory is a file, and learns from its users' ratings.
- `tickets` loads the made-up support tickets that the first three use.
"""
