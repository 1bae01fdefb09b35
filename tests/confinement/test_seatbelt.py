"""What the profile for macOS says. Whether macOS then enforces it is the probe's to find."""

from remit.host.confinement import seatbelt
from remit.host.confinement.plan import Plan


def test_the_last_rule_for_each_path_is_the_strictest(tmp_path):
    (project := tmp_path.resolve() / 'a"b').mkdir()
    (project / ".env").touch()
    plan = Plan(writable=(str(project),), hidden=(f"{project}/.env",), closed_ports=(8081,))
    plan.reserved = (f"{project}/.claude",)
    rules = seatbelt.arguments(plan, 1)[2].splitlines()
    quoted = f'"{project.parent}/a\\"b'
    opening = rules.index(f'(allow file-read* file-write* (subpath {quoted}"))')
    assert rules[1] == "(deny default)" and not any("(allow" in r for r in rules[opening + 1 :])
    assert {
        f'(deny file-read* file-write* network* (subpath {quoted}/.env"))',
        f'(deny file-write* (subpath {quoted}/.claude"))',
        f'(deny file-write-unlink (literal {quoted}"))',
    } <= set(rules[opening:])
    any_port = rules.index('(allow network-outbound (remote ip "localhost:*"))')
    assert '(deny network-outbound (remote ip "localhost:8081"))' in rules[any_port:]
