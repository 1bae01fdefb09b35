"""The launcher, run by its path: `launch.py TICKET LINE`, or `launch.py TICKET -- WORD...`.

It stands for the command: it passes signals on, and ends as the command does. Being a script, it
is compiled at every start, so the work is elsewhere.
"""

import gc
import sys

if __name__ == "__main__":
    gc.disable()
    # Only for as long as it takes to find the package: its parent may be a project.
    sys.path.append(__file__.rsplit("/", 4)[0])
    __import__("remit")
    sys.path.pop()
    if sys.argv[1:2] == ["--init"]:
        from remit.host.confinement.init import main
    else:
        from remit.host.confinement.launcher import main
    gc.freeze()
    gc.enable()
    main(sys.argv[1:])
