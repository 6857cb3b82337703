from .designs import design
from .errors import BadInput, Stopped
from .running import run, dry_run
from .storage.table import load
