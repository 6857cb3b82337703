import shutil
from pathlib import Path


def download(name):
    Path("downloads").mkdir(exist_ok=True)
    shutil.copy(name, "downloads")
