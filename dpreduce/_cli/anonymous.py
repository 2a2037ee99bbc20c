"""Takes the home folder, the user's name and the machine's name out of a text."""

import contextlib
import os
import platform
import pwd
import re


def anonymous(text: str) -> str:
    homes = [os.path.expanduser("~")]
    users = [os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        account = pwd.getpwuid(os.getuid())
        homes.append(account.pw_dir)
        users.append(account.pw_name)
    homes += [os.path.realpath(home) for home in homes if home]
    machine = platform.node()
    marks = {
        **dict.fromkeys((machine, machine.partition(".")[0]), "<machine>"),
        **dict.fromkeys(users, "<user>"),
        **{home.rstrip("/"): "~" for home in homes},
    }
    marks.pop("", None)
    # The longest comes first, as a home folder holds the user's name. A name within a word stays.
    names = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
    return re.sub(rf"(?<![^\W_])({names})(?![^\W_])", lambda found: marks[found[1]], text)
