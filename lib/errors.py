"""The two ways a command ends early."""


class BadInput(ValueError):
    """Something the user gave can't be used. The command line exits with 2."""


class Stopped(RuntimeError):
    """A guard, the cap or the provider ended a run, with its work saved. The command line exits with 3."""
