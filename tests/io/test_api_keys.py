"""These tests check that a key is redacted once it has been read. The key here is invented."""

import sys
from types import SimpleNamespace

from lib.io.api_keys import read_api_key
from lib.redaction import redact


def test_a_secret_read_from_colab_is_hidden(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab.userdata", SimpleNamespace(get=lambda name: "c0lab-0nly-value"))
    assert redact(f"sent {read_api_key('ACME')}") == "sent [hidden]"
