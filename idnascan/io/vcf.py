"""VCF and BCF as lines of text, so that whatever is not annotated passes through exactly as it came."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, cast

from idnascan.errors import IdnascanError
from idnascan.io.htslib import bgzip_output, explaining_failure, quiet_htslib
from idnascan.io.output import atomic_file, text_output
from idnascan.io.text import open_text

Write = Callable[[str], object]

COLUMNS = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO")
VCF_ENDINGS = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")
_INFO = COLUMNS.index("INFO")
# Bases; or <ID>, a breakend, an overlapping deletion (*) or no allele (.).
_ALLELE = r"(?:[A-Za-z]+|<[^>,]+>|[^,\"]*[\[\]][^,\"]*|\.[A-Za-z]*|[A-Za-z]+\.|\*)"
_ALT = re.compile(rf"{_ALLELE}(?:,{_ALLELE})*")


class Record(NamedTuple):
    """One line. `start` is 0-based; `fields` holds the eight fixed columns, then all the others as one."""

    contig: str
    start: int
    id: str
    ref: str
    alts: list[str]
    fields: list[str]

    def with_info(self, info: str, replacing: str) -> str:
        """The line, with `info` in place of any entries whose keys begin with `replacing`."""
        entries = [entry for entry in self.fields[_INFO].split(";") if not entry.startswith(replacing)]
        column = ";".join(entry for entry in (*entries, info) if entry not in ("", "."))
        return "\t".join((*self.fields[:_INFO], column or ".", *self.fields[_INFO + 1 :])) + "\n"


class Vcf(NamedTuple):
    header: list[str]
    """Its lines without their endings; the last names the columns."""
    records: Iterator[Record]


@contextmanager
def open_vcf(path: Path) -> Iterator[Vcf]:
    """A VCF (plain, gzipped or piped) or a BCF."""
    with (
        open_text(path) as file,
        _bcf_lines(path) if cast(BufferedReader, file.buffer).peek(4).startswith(b"BCF\2") else file as text,
    ):
        lines = ((number, line.rstrip()) for number, line in enumerate(text, 1) if not line.isspace())
        header = _read_header(path, lines)
        yield Vcf(header, _read_records(path, lines, header[-1].count("\t")))


def _read_header(path: Path, lines: Iterator[tuple[int, str]]) -> list[str]:
    header = []
    for number, line in lines:
        header.append(line)
        if tuple(line.split("\t")[: len(COLUMNS)]) == COLUMNS:
            return header if header[0].startswith("##fileformat=") else ["##fileformat=VCFv4.2", *header]
        if not line.startswith("##"):
            raise IdnascanError(
                f"{path}, line {number}: {line[:40]!r} does not belong in a VCF header. That is ## lines, and then "
                f"{' '.join(COLUMNS)} between tabs, with no quotes round them."
            )
    raise IdnascanError(f"{path} is not a VCF: it has no #CHROM line. Check that it is whole.")


def _read_records(path: Path, lines: Iterator[tuple[int, str]], tabs: int) -> Iterator[Record]:
    for number, line in lines:
        fields = line.split("\t", len(COLUMNS))
        if (found := line.count("\t")) != tabs:
            fault = f"{found + 1} columns, but the header has {tabs + 1}. Use tabs, and check that the file is whole"
        elif not (fields[1].isdecimal() and len(fields[1]) <= 18):
            fault = f"POS is {fields[1][:40]!r}. Give a whole number, counting from 1"
        elif not fields[3].isalpha() or not _ALT.fullmatch(fields[4]):
            fault = (
                f"REF {fields[3][:40]!r} and ALT {fields[4][:40]!r} are not VCF alleles. Give bases with no quotes, "
                "and spell an indel with the base before it"
            )
        else:
            yield Record(fields[0], int(fields[1]) - 1, fields[2], fields[3], fields[4].split(","), fields)
            continue
        raise IdnascanError(f"{path}, line {number}: {fault}.")


@contextmanager
def _bcf_lines(path: Path) -> Iterator[Iterator[str]]:
    import pysam

    if not path.is_file():
        raise IdnascanError(f"{path} is a BCF in a pipe. Pipe VCF instead (`bcftools view -Ov`), or name the file.")

    def lines() -> Iterator[str]:
        try:
            with pysam.VariantFile(str(path.resolve())) as file:
                yield from str(file.header).splitlines()
                yield from map(str, file)
        except (OSError, ValueError) as error:
            raise IdnascanError(f"{path} is a damaged BCF ({error}). Copy or write it again.") from error

    with quiet_htslib():
        yield lines()


@contextmanager
def vcf_output(path: Path | None) -> Iterator[Write]:
    """Takes VCF text, and writes it as the extension asks: plain, bgzip or BCF. None is stdout."""
    suffix = path.suffix.lower() if path else ""
    if path is None or suffix not in (".gz", ".bgz", ".bcf"):
        with text_output(path) as stream:
            yield stream.write
    elif suffix == ".bcf":
        with atomic_file(path) as draft, TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
            vcf = Path(scratch, "records.vcf.gz").absolute()
            with bgzip_output(vcf, path) as write:
                yield lambda text: write(text.encode())
            with explaining_failure(path):
                _convert_to_bcf(vcf, draft, path)
    else:
        with atomic_file(path) as draft, bgzip_output(draft, path) as write:
            yield lambda text: write(text.encode())


def _convert_to_bcf(vcf: Path, bcf: Path, shown_as: Path) -> None:
    import pysam.bcftools

    # A BCF must declare every contig and key before its first record. htslib adds those that a VCF leaves out
    # as it meets them, so one pass completes the header.
    parsed = 0
    try:
        with pysam.VariantFile(str(vcf)) as source:
            for _ in source:
                parsed += 1
            lines = [str(line) for line in source.header.records if line.key != "fileformat"]
    except (OSError, ValueError) as error:
        raise IdnascanError(
            f"Cannot write {shown_as}: record {parsed + 1} of the input does not fit its header. "
            "Mend it, or write .vcf.gz, which keeps lines as they are."
        ) from error
    declarations = vcf.with_name("declarations")
    declarations.write_text("".join(lines), encoding="utf-8")
    # Not VariantFile.write, which adds an END to symbolic records even where the header has no such key.
    options = ("--no-version", "--header-lines", str(declarations), "--output-type", "b", "--output", str(bcf))
    try:
        pysam.bcftools.annotate(*options, str(vcf), catch_stdout=False)
    except pysam.SamtoolsError as error:
        raise OSError("bcftools failed") from error
