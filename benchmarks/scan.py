"""`predict` and `merge` on a CPU, with the default model."""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench, Timing
from benchmarks.simulate import mammalian_letters, write_indexed_fasta
from idnascan.core.loci import SPACING, Contigs
from idnascan.core.track import SCORE, Track
from idnascan.io.tracks import open_tracks
from idnascan.io.tracks.record import read_record, write_record
from idnascan.scan.shards import file_checksum

SHARDS = 4


def run(bench: Bench) -> None:
    small, large = (1, 2) if bench.quick else (10, 100)
    genome = bench.genome(small)
    _start_up(bench, genome)

    for megabases in (small, large):
        report_scan(bench, f"{megabases} Mb to bedGraph", bench.genome(megabases), "bedGraph", target="under 1,500 MB")
    report_scan(bench, f"{small} Mb to bigWig", genome, "bw")
    report_scan(bench, f"{small} Mb to bgzipped bedGraph", genome, "bedGraph.gz")
    report_scan(bench, f"{small} Mb to 100-base bins", genome, "bedGraph", "--bin", 100)
    dense = bench.genome(small / 20)
    report_scan(bench, f"{small / 20:g} Mb, any C, to TSV", dense, "tsv", "--sites", "C", target="under 1,500 MB")
    report_scan(bench, f"{small / 20:g} Mb, any A, a benchmark model", dense, "bw", "--model", "6mA_A.thaliana")

    # The window model shows the pipeline's own cost.
    for contigs in (100, 1000) if bench.quick else (10_000, 100_000):
        draft = bench.genome(contigs * 300 / 1e6, contigs)
        work = f"{contigs:,} contigs of 300 bases, human-cpg-71"
        report_scan(bench, work, draft, "bedGraph", "--model", "human-cpg-71", target="linear")
        report_scan(bench, f"{contigs:,} contigs of 300 bases", draft, "bedGraph", target="linear")

    gap = 10 * large
    report_scan(bench, f"1 Mb and {gap:,} Mb of N", _gapped_genome(bench, gap), "bedGraph", target="N almost free")
    _merge(bench, genome, small)
    _bigwig_writer(bench, 290_000 * large, 24)
    _bigwig_writer(bench, 10_000 * large, 1000 * large)


def time_scan(bench: Bench, genome: Path, extension: str, *options: object, device: str = "cpu") -> tuple[Timing, dict]:
    """Time `predict`, and return its record too. The track is not kept."""
    track = bench.folder / f"scan.{extension}"
    timing = bench.command("predict", "--genome", genome, "--device", device, "-o", track, *options)
    record = read_record(track).fields
    track.unlink()
    return timing, record


def report_scan(
    bench: Bench, work: str, genome: Path, extension: str, *options: object, target: str = "", device: str = "cpu"
) -> None:
    timing, record = time_scan(bench, genome, extension, *options, device=device)
    note = (
        f"{record['sites_scored']:,} sites, {record['sites_scored'] / timing.wall:,.0f} a second, {record['precision']}"
    )
    bench.report(f"predict, {work}", timing, target=target, note=note)


def _start_up(bench: Bench, genome: Path) -> None:
    repeats = range(1 if bench.quick else 5)
    region = ("predict", "--genome", genome, "--region", "chr1:187000-192000", "--device", "cpu")
    pairs = [(bench.process([sys.executable, "-c", "import torch"]), bench.command(*region)) for _ in repeats]
    torch_alone, whole = map(min, zip(*pairs, strict=True))
    note = f"{whole.wall / torch_alone.wall:.2f}x the time of importing torch; best of {len(repeats)}"
    bench.report("predict, a 5-kb region", whole, torch_alone, target="at most 1.5x the time", note=note)


def _bigwig_writer(bench: Bench, rows: int, contig_count: int) -> None:
    random, each = np.random.default_rng(0), rows // contig_count
    starts = np.cumsum(random.integers(2, 200, each))
    contigs = Contigs({f"contig{number}": int(starts[-1]) + 2 for number in range(contig_count)})
    loci = (np.arange(contig_count)[:, None] * SPACING + starts).ravel()
    track = Track(contigs, loci, 2, {SCORE: random.random(len(loci), np.float32)})

    def write(name: str) -> None:
        with open_tracks([bench.folder / name], contigs) as writer:
            for first in range(0, len(track), 2**18):
                writer.write(track.select(slice(first, first + 2**18)))
        (bench.folder / name).unlink()

    bigwig, bedgraph = bench.call(lambda: write("writer.bw")), bench.call(lambda: write("writer.bedGraph"))
    bench.report(f"write {len(track):,} rows on {contig_count:,} contigs to bigWig", bigwig, bedgraph, "bedGraph")


def _gapped_genome(bench: Bench, megabases: int) -> Path:
    path = bench.folder / f"gapped-{megabases}Mb.fa"
    if not path.exists():
        gap = np.full(megabases * 100_000, ord("N"), dtype=np.uint8)
        random = np.random.default_rng(0)
        contigs = ((f"chr{number}", np.append(gap, mammalian_letters(random, 100_000))) for number in range(1, 11))
        write_indexed_fasta(path, contigs)
    return path


def _merge(bench: Bench, genome: Path, megabases: int) -> None:
    shards = [bench.folder / f"shard{number}.bedGraph" for number in range(1, SHARDS + 1)]
    scan = ("predict", "--genome", genome, "--device", "cpu")
    times = [bench.command(*scan, "--shard", f"{i}/{SHARDS}", "-o", path) for i, path in enumerate(shards, start=1)]
    note = f"the slowest; the quickest took {min(times).wall:.2f} s"
    bench.report(f"predict, one of {SHARDS} shards of {megabases} Mb", max(times), note=note)

    record = read_record(shards[0]).fields
    for rows in (10_000, 100_000) if bench.quick else (300_000, 30_000_000):
        shards = _made_up_shards(bench, record, rows)
        for extension in ("bedGraph", "bw") if rows < 10**6 else ("bedGraph",):
            timing = bench.command("merge", *shards, "-o", bench.folder / f"merged.{extension}")
            bench.report(f"merge, {rows:,} rows to .{extension}", timing)
        for path in (*shards, bench.folder / "merged.bedGraph"):
            path.unlink()


def _made_up_shards(bench: Bench, record: dict, rows: int) -> list[Path]:
    """Shards with random scores, since scanning this many sites would take far longer than merging them."""
    random = np.random.default_rng(0)
    starts = np.cumsum(random.integers(2, 160, rows // SHARDS))
    lengths = {f"chr{number}": int(starts[-1]) + 2 for number in range(1, SHARDS + 1)}
    paths = [bench.folder / f"made-up-{contig}.bedGraph" for contig in lengths]
    for number, (path, contig) in enumerate(zip(paths, lengths, strict=True), start=1):
        with open_tracks([path], contigs := Contigs(lengths)) as track:
            track.write(
                Track(contigs, contigs.origin(contig) + starts, 2, {SCORE: random.random(len(starts), np.float32)})
            )
        shard = record["shard"] | {"number": number, "contigs": lengths, "track_checksum": file_checksum(path)}
        write_record(path, record | {"rows": len(starts), "shard": shard})
    return paths
