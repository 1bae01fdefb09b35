"""A company's worth of people and relations."""

import statistics
import time

from bench.policies import Variant, print_beside
from bench.rig import Rig, resident_megabytes
from tests.support.running import Remit

PEOPLE, RELATIONS, BATCH, GROUPS = 10_000, 1_000_000, 10_000, 500
RULE = """forbid (principal, action, resource in Resource::"/srv/app/src")
unless { resource.relations.containsAny(["owner", "viewer"]) };"""
SHARE = {"prefix": "/srv/app/src", "relation": "viewer", "subject": "group:company"}


def _relation(n: int) -> dict[str, str]:
    """A tenth are the whole company's, so the caller holds 100,000."""
    subjects = (
        "group:company",
        f"group:team-{n // 10 % GROUPS}",
        f"p{n // 10 % PEOPLE}@example.com",
    )
    relation = "owner" if n % 10 > 1 else "viewer"
    return {
        "prefix": f"/srv/docs/{n // 100}/{n}",
        "relation": relation,
        "subject": subjects[min(n % 10, 2)],
    }


def relations(rig: Rig) -> None:
    """10,000 people and 1,000,000 relations, and how soon a change to one is obeyed."""
    teams = [f"team-{n}" for n in range(GROUPS)]
    people = [{"id": f"p{n}@example.com", "groups": [teams[n % GROUPS]]} for n in range(PEOPLE)]
    sections = {
        "people": people,
        "groups": [{"name": "company", "includes": ["engineering", *teams]}],
        "policies": [{"name": "documents", "cedar": RULE}],
    }

    def change(**body) -> None:
        remit.api("POST", "/v1/relations", body).raise_for_status()

    def obeyed(how: str, outcome: str) -> float:
        """From sending the change to the answer to the next call, which must obey it."""
        began = time.perf_counter()
        change(**{how: [SHARE]})
        if (found := variant.outcome()) != outcome:
            raise SystemExit(f"The call after the change was: {found}")
        return 1000 * (time.perf_counter() - began)

    with Remit(rig.folder / "relations") as remit:
        variant = Variant(rig, remit, **sections)
        for start in range(0, RELATIONS, BATCH):
            change(add=list(map(_relation, range(start, start + BATCH))))
        obeyed("add", "allow")
        rounds = [(rig.load(rig.remit), variant.load()) for _ in range(rig.rounds)]
        waits = [
            obeyed(*step) for _ in range(10) for step in (("remove", "deny"), ("add", "allow"))
        ]
        megabytes = resident_megabytes(remit.process.pid)
    print_beside("1,000,000 relations", rounds)
    print(
        f"\nA change and the next call take {statistics.median(waits):.0f} ms,"
        f" and {max(waits):.0f} ms at most. The process holds {megabytes} MB."
    )
