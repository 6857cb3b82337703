"""This example is a web service that routes tickets and learns from its users' ratings.

Its memory is a file that a search's export or `Memory.store(path=...)` made. Several servers may share it.

    python -m examples.web_service memory.db 8000
    curl localhost:8000/answer -d '{"ticket": "I was charged twice", "user": "u17"}'
    curl localhost:8000/rate -d '{"id": 1, "reward": 1}'
    curl localhost:8000/forget -d '{"user": "u17"}'

It has no authentication, so it listens only on 127.0.0.1.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import lib
from lib.memory import Store


def agent(ticket: str, past: list[lib.Attempt]) -> Any:
    """Repeat the most similar success. A real agent would show the attempts to its model."""
    for attempt in reversed(past):  # the most similar attempt is last
        if attempt.reward == 1:
            return attempt.output
    return "general"


def answer(store: Store[lib.Attempt], ticket: str, user: str) -> dict[str, Any]:
    """Route a ticket, and save the attempt. The reply has the id with which it can be rated later."""
    team = store.decide(ticket, agent(ticket, store.recall(ticket)))
    return {"team": team, "id": store.add(lib.Attempt(ticket, team, user=user))}


def rate(store: Store[lib.Attempt], id: int, reward: int | None) -> dict[str, Any]:
    """Record whether the answer with this id was right (1) or wrong (0). A reward of null takes the rating back."""
    if reward not in (0, 1, None):
        raise lib.BadInput("A reward must be 1, 0 or null.")
    store.rate(id, reward)
    return {"rated": id}


def forget(store: Store[lib.Attempt], user: str) -> dict[str, Any]:
    """Erase all of a user's tickets."""
    return {"forgotten": store.forget(user=user)}


def serve(store: Store[lib.Attempt], port: int) -> ThreadingHTTPServer:
    """Return a server that passes the JSON body of each POST to one of the three functions above."""
    routes: dict[str, Any] = {"/answer": answer, "/rate": rate, "/forget": forget}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.path in routes:
                    status, reply = 200, routes[self.path](store, **json.loads(body))
                else:
                    status, reply = 404, {"error": f"Post to one of {', '.join(routes)}."}
            except (TypeError, ValueError) as error:  # a missing field, broken JSON or lib.BadInput
                status, reply = 400, {"error": str(error)}
            except lib.Stopped as error:  # such as a full disk
                status, reply = 503, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    with lib.open_store(sys.argv[1]) as store, serve(store, int(sys.argv[2])) as server:
        server.serve_forever()
