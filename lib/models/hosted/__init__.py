"""This package calls models over HTTP: Anthropic's, OpenAI's, and any OpenAI-compatible server.

One call to a model may take several HTTP requests, since a check or the exact readout can need more than the first.
So each call is written as a generator that yields requests and is sent their responses, and a dispatcher runs many of
these generators at once. Read `exchange` first, which explains this, and then `model`.

- `exchange` defines the requests, responses and faults that the other modules pass around.
- `model` has `HostedModel`, which takes a call through its steps.
- `vendors` and `server` subclass it for the three APIs.
- `dispatch` sends requests concurrently, with retries, timeouts and the spending cap.
- `billing` works out what a request could cost, and what it did cost.
- `errors` decides what an error from a service means.
- `settings` reads token limits and surcharges from the user's settings.
- `redaction` keeps API keys out of saved settings and error messages.
- `truncation` detects a service that silently cuts long prompts.
- `proxy_cache` detects a proxy that gives two prompts the same stored reply.
- `json_answers` restricts a reply to the allowed answers with a JSON schema.
- `exact` and `top_tokens` get each answer's probability from a service's log-probabilities.
"""
