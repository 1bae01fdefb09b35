"""A project with every sort of file, and random commands that change it."""

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/f", "l", "n/m/o", ".env", "'s p'", "é", "k/a"]
COMMANDS = [
    "echo {n} > {x}",
    "echo {n} >> {x}",
    ": > {x}",
    "touch {x}",
    "rm {x}",
    "rm -rf {x}",
    "rm -f d/*",
    "rmdir {x}",
    "mkdir -p {x}",
    "mv {x} {y}",
    "cp {x} {y}",
    "cp -r {x} {y}",
    "ln -sfn {name} {y}",
    "chmod {mode} {x}",
    "chmod -R go-r {x}",
    "sed -i.bak s/1/2/ {x}",
    "find . -name a -delete",
    "rm -rf {x} && mkdir {x} && echo {n} > {x}/a",
    "ln -sfn {name} {y} && echo {n} > {y}",
    "mv l {y} && echo {n} > {y}",
    "rm -rf {x} && echo {n} > {x}",
    'python3 -c \'import os; os.rename("d", "z{n}"); open("a", "wb").write(os.urandom(9))\'',
]
FIRST = r"""
mkdir -p d/e empty; printf '1\r\n\0\377' > a; echo 1 > d/a; echo 1 > d/e/f; echo KEY=1 > .env
head -c 2500000 /dev/urandom > b; ln -s a l; ln -s d k; ln -s nowhere dangling
chmod 600 .env; chmod 755 d/a; chmod 700 d/e
"""


def some_command(chance, n, commands=COMMANDS):
    x, y = chance.sample(NAMES, 2)
    values = {"name": chance.choice("abd"), "mode": chance.choice(["700", "755", "2750"])}
    return chance.choice(commands).format(n=n, x=x, y=y, **values)
