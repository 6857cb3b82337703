"""A ticket router as a web service that learns from ratings. Any number of these may share one memory's file.

    python -m examples.web_service memory.db 8000
    curl localhost:8000/answer -d '{"ticket": "I was charged twice", "user": "u17"}'
    curl localhost:8000/rate -d '{"id": 1, "reward": 1}'
    curl localhost:8000/forget -d '{"user": "u17"}'

It asks for no password, so it listens on this machine only.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import lib
from lib.memory import Store


def agent(ticket: str, past: list[lib.Attempt]) -> Any:
    """Repeats the most similar success. Your agent would show the attempts to its model instead."""
    return next((attempt.output for attempt in reversed(past) if attempt.reward == 1), "general")


def answer(store: Store[lib.Attempt], ticket: str, user: str) -> dict[str, Any]:
    team = store.decide(ticket, agent(ticket, store.recall(ticket)))
    return {"team": team, "id": store.add(lib.Attempt(ticket, team, user=user))}


def rate(store: Store[lib.Attempt], id: int, reward: int | None) -> dict[str, Any]:
    if reward not in (0, 1, None):
        raise lib.BadInput("A reward is 1, 0 or null.")
    store.rate(id, reward)
    return {"rated": id}


def forget(store: Store[lib.Attempt], user: str) -> dict[str, Any]:
    return {"forgotten": store.forget(user=user)}


def serve(store: Store[lib.Attempt], port: int) -> ThreadingHTTPServer:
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
