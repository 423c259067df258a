import json
import re
from types import SimpleNamespace

import numpy as np
import pytest

from idnascan.datasets.store import load_dataset, site_coordinates

PATTERNS = {"CpG": ("CG", None), "CHG": ("C[ACT]G", "(?<=C[AGT])G"), "CHH": ("C[ACT][ACT]", "(?<=[AGT][AGT])G")}


class Workshop:
    """Small genomes and calls as text, and the datasets that the command makes of them."""

    def __init__(self, folder, cli):
        self.folder, self.cli, self.rng = folder, cli, np.random.default_rng(0)

    def letters(self, length):
        return "".join(self.rng.choice(list("ACGT"), length))

    def genome(self, **contigs):
        """Each contig is given as its letters or its length."""
        self.contigs = {name: self.letters(own) if isinstance(own, int) else own for name, own in contigs.items()}
        self.fasta = self.write("genome.fa", [(f">{name}\n{letters}",) for name, letters in self.contigs.items()])

    def write(self, name, rows):
        (self.folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        return self.folder / name

    def sites(self, rule="CpG", window=1):
        """(contig, position, strand) of each site whose window is whole."""
        found = []
        for contig, letters in self.contigs.items():
            plus, minus = PATTERNS[rule]
            own = [(match.start(), "+") for match in re.finditer(f"(?={plus})", letters.upper())]
            own += [(match.start(), "-") for match in re.finditer(minus, letters.upper())] if minus else []
            length = window + (rule == "CpG")
            for position, strand in sorted(own):
                start = position - window // 2
                if start >= 0 and re.fullmatch(f"[ACGT]{{{length}}}", letters[start : start + length].upper()):
                    found.append((contig, position, strand))
        return found

    def calls(self, name, counts, rule="CpG"):
        """A Bismark report of {(contig, position, strand): (methylated, unmethylated)}."""
        context = rule.replace("p", "")
        rows = [(contig, at + 1, strand, *reads, context, "CNN") for (contig, at, strand), reads in counts.items()]
        return self.write(name, rows)

    def random_counts(self, rule="CpG", share=1.0):
        return {
            site: (int(self.rng.integers(1, 20)), int(self.rng.integers(0, 8)))
            for site in self.sites(rule)
            if self.rng.random() < share
        }

    def run(self, *options, output="set", fails=False):
        return self.cli("dataset", "--genome", self.fasta, "-o", self.folder / output, *options, fails=fails)

    def build(self, *options, output="set"):
        result, folder = self.run(*options, output=output), self.folder / output
        examples = load_dataset(folder)
        contigs, coordinates = site_coordinates(folder)
        strands = np.where(examples.sites.reverse, "-", "+").tolist()
        return SimpleNamespace(
            examples=examples,
            table=examples.sites,
            sites=list(zip(contigs, coordinates.tolist(), strands, strict=True)),
            summary=json.loads((folder / "dataset.json").read_text())["summary"],
            result=result,
            folder=folder,
        )


@pytest.fixture
def shop(tmp_path, cli):
    return Workshop(tmp_path, cli)
