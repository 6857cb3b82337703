"""These tests check the messages that are printed for the user. The key here is invented."""

from lib.io import messages

TOKEN = "q7Rw2mZx9Lk4Vb8Nc3Hs6Td1"


def test_a_printed_message_shows_no_secret(capsys):
    messages.print_message(f"Sent sk-{TOKEN} twice.")
    assert capsys.readouterr().err == "Sent [hidden] twice.\n"
