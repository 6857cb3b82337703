"""torch's idle threads sleep, unless the user has set a policy of their own."""

import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="reads the report of GNU OpenMP")
@pytest.mark.parametrize(("user_variables", "spins"), [({}, "0"), ({"GOMP_SPINCOUNT": "77"}, "77")])
def test_threads_do_not_spin_unless_the_user_asks(user_variables, spins):
    program = "import os, lib.models.local.threads as t; t.load_torch(); assert 'OMP_WAIT_POLICY' not in os.environ"
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment |= {"OMP_DISPLAY_ENV": "verbose", **user_variables}
    report = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in report.stderr
