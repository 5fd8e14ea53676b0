"""File permissions for journals and SQLite databases, which contain prompts and results."""

import errno
import os
import stat
from pathlib import Path


def restrict_to_owner(path: Path, descriptor: int | None = None) -> None:
    """Remove the group's and others' permissions from `path`, through `descriptor` if the file is open.

    Only the owner can change a mode. A file that another user shares with a group is accepted unchanged, and a
    world-readable one raises `PermissionError`.
    """
    target = path if descriptor is None else descriptor
    mode = stat.S_IMODE(os.stat(target).st_mode)
    if not mode & (stat.S_IRWXG | stat.S_IRWXO):
        return
    try:
        os.chmod(target, mode & stat.S_IRWXU)
    except OSError:
        if mode & stat.S_IROTH:
            message = f"{path.name} is world-readable, and this user cannot change its mode. Run chmod o= on it"
            raise PermissionError(errno.EPERM, message) from None
