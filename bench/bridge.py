"""What `remit mcp` adds to a call."""

import statistics
import subprocess
import sys
import time
from itertools import count

import msgspec
import psutil

from bench.rig import BENCH, READ_FILE, Rig, print_table
from remit.sdk import sessionfile
from tests.support.running import ENVELOPE, PROGRAM


def bridge(rig: Rig) -> None:
    """Calls through `remit mcp`, beside calls to the gateway's URL. CPU is that of `remit mcp`."""
    file = str(rig.folder / "session.json")
    sessionfile.save(file, sessionfile.Credentials(rig.installation.gateway_url, rig.remit.token))
    bridged = [*PROGRAM, "mcp", "--session", file, "--upstream", "bench"]
    wrapped = [*bridged, "--", sys.executable, str(BENCH / "upstream.py"), "stdio"]
    rows = []
    for clients in (1, rig.clients):
        rounds = [
            {
                "URL": rig.load(rig.remit, clients=clients) | {"cpu_us_per_call": 0},
                "bridge": _drive(rig, bridged, clients),
                "wrapper": _drive(rig, wrapped, clients),
            }
            for _ in range(rig.rounds)
        ]
        for way in rounds[0]:
            rate, p50, cpu = (
                statistics.median(each[way][figure] for each in rounds)
                for figure in ("calls_per_s", "p50_ms", "cpu_us_per_call")
            )
            share = rate / statistics.median(each["URL"]["calls_per_s"] for each in rounds)
            rows.append((clients, way, f"{share:.2f}", f"{rate:.0f}", f"{p50:.2f}", f"{cpu:.0f}"))
    print_table(("At once", "Way", "Times the URL", "Calls/s", "p50 ms", "CPU µs/call"), *rows)


def _drive(rig: Rig, command: list[str], at_once: int) -> dict[str, float]:
    numbers, sent = count(), {}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def send() -> None:
            tool, template = READ_FILE
            number = next(numbers)
            arguments = {"path": template["path"].format(n=number), "text": str(number)}
            params = {"name": tool, "arguments": arguments, "_meta": ENVELOPE}
            request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
            sent[number] = time.perf_counter()
            server.stdin.write(msgspec.json.encode(request) + b"\n")
            server.stdin.flush()

        def run(seconds: float) -> list[float]:
            deadline, latencies = time.perf_counter() + seconds, []
            for _ in range(at_once):
                send()
            while sent:
                answer = msgspec.json.decode(server.stdout.readline())
                if answer["result"]["content"][0]["text"] != str(answer["id"]):
                    raise SystemExit(f"`remit mcp` gave a wrong answer: {answer}")
                latencies.append(time.perf_counter() - sent.pop(answer["id"]))
                if time.perf_counter() < deadline:
                    send()
            rig.relayed += len(latencies)
            return latencies

        run(1)
        process = psutil.Process(server.pid)
        began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        latencies = run(rig.seconds)
        return {
            "calls_per_s": len(latencies) / (time.perf_counter() - began),
            "p50_ms": statistics.median(latencies) * 1e3,
            "cpu_us_per_call": (sum(process.cpu_times()[:2]) - cpu) / len(latencies) * 1e6,
        }
