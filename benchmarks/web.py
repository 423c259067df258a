"""The web page's requests, timed by a client of a real `idnascan serve`. CPU and memory are the client's."""

import json
import math
import subprocess
import sys
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from benchmarks.harness import Bench
from benchmarks.simulate import mammalian_letters


class Client:
    def __init__(self, bench: Bench, address: str) -> None:
        self.bench = bench
        self.connection = HTTPConnection(urlsplit(address).netloc)

    def fetch(self, path: str, body: dict | None = None) -> bytes:
        headers = {"Content-Type": "application/json"}
        self.connection.request("POST" if body else "GET", f"/api/{path}", body and json.dumps(body), headers)
        response = self.connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.read()!r}")
        return response.read()

    def time(self, work: str, path: str, body: dict | None = None, target: str = "") -> bytes:
        answers: list[bytes] = []
        timing = self.bench.call(lambda: answers.append(self.fetch(path, body)))
        self.bench.report(f"web: {work}", timing._replace(cpu=math.nan), None, target)  # The server does the work.
        return answers[0]

    def scan_and_browse(self, what: str, body: dict[str, Any]) -> None:
        scan = json.loads(self.time(f"scan {what}", "scans", body))
        base, record = f"scans/{scan['id']}", scan["records"][0]
        stretch = f"start={record['start']}&end={record['end']}"
        self.time(f"its track, {record['sites']:,} sites", f"{base}/0/track?{stretch}", target="0.1 s")
        page = json.loads(self.time("its table", f"{base}/0/sites?{stretch}&order=highest&offset=0", target="0.1 s"))
        self.time("explain a site", f"{base}/0/explanation?position={page['rows'][0]['position']}", target="1 s")
        self.time("download the TSV", f"{base}/idnascan.tsv", target="1 s")


def run(bench: Bench) -> None:
    bases, sequences = (50_000, 50) if bench.quick else (1_000_000, 1000)
    letters = mammalian_letters(np.random.default_rng(0), bases).tobytes().decode()
    command = [sys.executable, "-m", "idnascan", "--quiet", "serve", "--port", "0", "--genome", str(bench.genome(1))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            greeting: list[str] = []
            timing = bench.call(lambda: greeting.append(server.stderr.readline()))  # type: ignore[union-attr]
            if not greeting[0].startswith("Serving on"):
                raise RuntimeError(f"serve failed: {greeting[0]}")
            bench.report("serve: start", timing._replace(cpu=math.nan))
            client = Client(bench, greeting[0].split()[2])
            client.scan_and_browse("10 kb of pasted sequence", {"sequences": letters[:10_000]})
            client.scan_and_browse(f"a region of {bases // 1000:,} kb", {"region": f"chr1:1-{bases}"})
            lines = "\n".join(letters[start : start + 1000] for start in range(0, 1000 * sequences, 1000))
            client.time(f"scan {sequences:,} sequences of 1 kb", "scans", {"sequences": lines})
        finally:
            server.terminate()
