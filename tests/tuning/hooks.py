"""What the tests call in other processes, to steer `tune` there."""

import os
import threading
from pathlib import Path


def be_patient(locks):
    """However busy the machine is, no sound schedule is taken to hang, and no search is cut."""
    from pyhalide.tuning import machine, proposals, tasks

    machine.FOLDER, tasks._LEEWAY, proposals._SEARCH_SECONDS = Path(locks), 600, 600


def hang(*_):
    threading.Event().wait()


def crash(*_):
    os.abort()


def hang_after(candidates):
    """The command makes a file named `stuck`, and keeps its folder until it is killed."""
    from pyhalide.tuning.records import Records

    save = Records.save

    def save_and_hang(records):
        save(records)
        if len(records.samples) >= candidates:
            Path("stuck").touch()
            hang()

    Records.save = save_and_hang
