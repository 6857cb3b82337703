"""These tests check which values are redacted, and which are left alone. Every key here is invented."""

import json
from urllib.parse import quote, quote_plus

import pytest

from lib.redaction import redact

TOKEN = "q7Rw2mZx9Lk4Vb8Nc3Hs6Td1"


@pytest.mark.parametrize("name", ["ACME_API_KEY", "PGPASSWORD", "my_token", "SECRET_KEY_BASE", "ACME_KEY_2"])
def test_a_secret_in_the_environment_is_hidden_in_every_spelling_and_after_it_is_replaced(monkeypatch, name):
    key = f'{name[::-1]}/4 +"9z'
    assert redact(key) == key
    monkeypatch.setenv(name, key)
    forms = [key, quote(key), quote(key, safe=""), quote_plus(key), json.dumps(key)[1:-1]]
    assert {redact(f"no luck with {form}!") for form in forms} == {"no luck with [hidden]!"}
    monkeypatch.delenv(name)
    assert redact({key: [(1, key)]}) == {"[hidden]": [(1, "[hidden]")]}


@pytest.mark.parametrize(
    "words",
    [
        "Incorrect API key provided: sk-proj-{}.",
        "line one\nhf_{}",
        "next=%2Fv1%3Fk%3DAIza{}",
        "GET https://ann:{}@db.example/x failed",
        "postgresql://{}@db.example",
        "429 for url: /v1/generate?alt=json&key={}",
        "https://files.example/a?anything={}&b=1",
        "Authorization: Token {}",
        "[('h', 'Bearer {}')]",
        "Client(api_key='{}', retries=2)",
        "{{b'x-goog-api-key': b'{}'}}",
        '{{"accessToken": "{}"}}',
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_an_unregistered_secret_is_recognised_by_its_shape_or_position(words):
    words = words.format(TOKEN)
    safe = redact(words)
    assert TOKEN[:8] not in safe and TOKEN[-8:] not in safe and redact(safe) == safe
    assert TOKEN not in json.loads(redact(json.dumps({"error": words})))["error"]


def test_fields_are_hidden_by_their_names():
    returned = {"answer": "billing", "client": {"api_key": TOKEN, "password": "hunter2"}, "Cookie": [f"id={TOKEN}"]}
    safe = {"answer": "billing", "client": {"api_key": "[hidden]", "password": "[hidden]"}, "Cookie": ["[hidden]"]}
    assert redact(returned) == safe and returned["client"]["api_key"] == TOKEN


@pytest.mark.parametrize(
    "value",
    [
        "password",
        "I forgot my password: please help. Bearer bonds, basic responsibilities, task-2024-Q3-planning-notes",
        "See https://shop.example/orders?id=1234&lang=en or write to ann@shop.example, about sk-learn-like-estimators",
        "password: 忘记了密码怎么办呢我的第2个账户 in ASIA",
        {"password": 1.234567e-05, "token": "Hello there", "authorization": "approved", "key": "PROJ-1234"},
        {"id": "9f86d081884c7d659a2feaa0", "max_tokens": 16, "output": ("password", None), "at": "/run/keys/acme1"},
    ],
)
def test_ordinary_text_is_left_alone(monkeypatch, value):
    monkeypatch.setenv("REWARDFLIP_SERVER_KEY", "password")
    monkeypatch.setenv("ACME_KEY_FILE", "/run/keys/acme1")
    assert redact(value) is value
    assert redact(json.dumps(value)) == json.dumps(value)
