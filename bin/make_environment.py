"""Make or complete .venv from the pinned versions. environment.sh runs this: make_environment.py STAMP GROUP..."""

import fcntl
import os
import shutil
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def forget_half_installed_packages() -> None:
    """pip writes INSTALLER last. Without it, a package was cut off, yet pip would take it for installed."""
    for record in VENV.glob("lib/*/site-packages/*.dist-info"):
        if not (record / "INSTALLER").exists():
            shutil.rmtree(record)


def ensure_venv() -> None:
    if PYTHON.exists() and any(VENV.glob("lib/*/site-packages/pip-*.dist-info")):
        return
    # Links to a Python that has since gone would be left as they are.
    for leftover in [*VENV.glob("bin/python*"), *VENV.glob("installed-*")]:
        leftover.unlink()
    venv.create(VENV, with_pip=True, symlinks=True)


def install(stamp: str, groups: list[str]) -> int:
    VENV.mkdir(exist_ok=True)
    with (VENV / "install.lock").open("w") as lock:
        with suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        if PYTHON.exists() and all(Path(f"{stamp}-{group}").exists() for group in groups):
            return 0  # Another process did it while this one waited.
        print(
            f"Installing idnascan's packages ({', '.join(groups)}) in {VENV}. This is done once, and takes minutes.",
            flush=True,
        )
        forget_half_installed_packages()
        ensure_venv()
        extras = ",".join(group for group in groups if group != "core")
        pip = [str(PYTHON), "-I", "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
        pip += ["--constraint", "requirements/pins.txt", "--editable", f".[{extras}]" if extras else "."]
        if not os.environ.get("PYTHONDONTWRITEBYTECODE"):
            pip.append("--no-compile")  # Python compiles the few modules that are used, as it meets them.
        # pip shares the lock, so that it stays held if this process alone is killed.
        if subprocess.run(pip, cwd=ROOT, pass_fds=[lock.fileno()], check=False).returncode:
            print("The install failed: see pip's message above. Running the command again carries on from here.")
            return 1
        for group in groups:
            Path(f"{stamp}-{group}").touch()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(install(sys.argv[1], sys.argv[2:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted. Running the command again carries on from here.")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot set up {VENV}: {error}")
