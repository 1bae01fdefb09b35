"""What masking finds, what it changes in ordinary files, and what it costs in CPU time.

python -m bench.masking [--megabytes 50] [--show] [FOLDER...]

The folders default to the installed Python packages. Each change in them needs reading: some
packages do ship keys.
"""

import argparse
import json
import random
import sysconfig
import time
from collections import Counter
from pathlib import Path

from remit.catalog.masking import rules
from remit.catalog.masking.masker import Masker
from tests.support.planted import planted

SUFFIXES = {".py", ".js", ".ts", ".go", ".rs", ".json", ".lock", ".md", ".yaml", ".yml", ".toml"}


def recall(masker: Masker, rounds: int = 100) -> None:
    cases = [case for seed in range(rounds) for case in planted(random.Random(seed))]
    missed = Counter(kind for kind, secret, text in cases if secret in masker.value(text, set()))
    print(f"masked {1 - missed.total() / len(cases):.2%} of {len(cases)}; missed {dict(missed)}")


def ordinary(masker: Masker, folders: list[Path], megabytes: int, show: bool) -> None:
    paths = sorted(p for folder in folders for p in folder.rglob("*") if p.suffix in SUFFIXES)
    random.Random(0).shuffle(paths)
    size, seconds, changed = 0, 0.0, 0
    for path in filter(Path.is_file, paths):
        data = json.dumps(path.read_text(errors="replace")[: 2**21], ensure_ascii=False).encode()
        started = time.process_time()
        masked = masker.json(data, set())
        seconds += time.process_time() - started
        if masked is not data:
            changed += 1
            found = list(rules.findings(data, rules.search().hits(data))) if show else []
            for kind, start, end in found[:3]:
                before, secret = data[max(0, start - 36) : start], data[start:end][:44]
                print(path.name, kind, (before + b">>" + secret).decode(errors="replace"))
        if (size := size + len(data)) > megabytes * 1e6:
            break
    print(f"{size / 1e6:.0f} MB: {changed} files changed, {seconds * 1e9 / size:.2f} ms a MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[sysconfig.get_path("purelib")])
    parser.add_argument("--megabytes", type=int, default=10)
    parser.add_argument("--show", action="store_true", help="print what was masked")
    options = parser.parse_args()
    started = time.process_time()
    rules.search()
    print(f"compiled in {(time.process_time() - started) * 1000:.0f} ms")
    masker, small = Masker(), b'[{"type":"text","text":"The build passed in 31 seconds."}]'
    started = time.process_time()
    for _ in range(100_000):
        masker.is_clean(small)
    print(f"a small result: {(time.process_time() - started) * 10:.2f} µs")
    # A new pattern can make the whole search many times slower.
    prose = json.dumps("The build passed in 31 seconds. " * 32_000).encode()
    started = time.process_time()
    masker.is_clean(prose)
    print(f"the search alone: {(time.process_time() - started) * 1e9 / len(prose):.2f} ms a MB")
    recall(masker)
    ordinary(masker, list(map(Path, options.folders)), options.megabytes, options.show)


if __name__ == "__main__":
    main()
