from pathlib import Path


def mount(folder):
    Path(folder, "MyDrive").mkdir(parents=True, exist_ok=True)
