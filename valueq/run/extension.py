"""Training a finished run further, in a subfolder, so that a failure costs it nothing."""

import shutil
from pathlib import Path

from valueq.run import folder as files
from valueq.storage import replacing


def begin(folder: Path) -> Path:
    """Returns the subfolder to train in. It starts with the best policy so far, as one to beat."""
    inner = folder / files.EXTENSION
    inner.mkdir(exist_ok=True)
    if (folder / files.BEST).exists() and not (inner / files.BEST).exists():
        with replacing(inner / files.BEST) as partial:
            shutil.copyfile(folder / files.BEST, partial)
    return inner


def wanted_steps(folder: Path) -> int | None:
    """Returns the length that an unfinished extension was asked to reach, if there is one."""
    inner = folder / files.EXTENSION
    return files.read_config(inner)["steps"] if (inner / files.CONFIG).exists() else None


def adopt_if_finished(folder: Path) -> None:
    """Moves a finished extension's files up. The result goes last, so a kill only delays this."""
    inner = folder / files.EXTENSION
    if (result := files.read_result(inner)) and result["status"] == "finished":
        (inner / files.TRACEBACK).unlink(missing_ok=True)
        names = {path.name for path in inner.iterdir() if path.is_file()} - {files.LOCK}
        for name in sorted(names, key=lambda name: name == files.RESULT):
            (inner / name).replace(folder / name)
        shutil.rmtree(inner)
