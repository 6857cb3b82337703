"""These tests check the message that a run prints before it starts."""

import lib


def test_the_message_explains_why_the_results_list_more_calls_than_are_made(tmp_path, capsys):
    table = lib.run("ref:reader", "quick", out=tmp_path)
    capsys.readouterr()
    lib.run("ref:reader", "quick", out=tmp_path)
    assert f"makes {len(table):,} in all" in " ".join(capsys.readouterr().err.split())
