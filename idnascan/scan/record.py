"""The JSON record that lies beside each track and says how it was made."""

import hashlib
import json
from pathlib import Path
from typing import Any

from idnascan import __version__
from idnascan.errors import IdnascanError
from idnascan.io.output import text_output

FORMAT_VERSION = 1


def record_path(track: Path) -> Path:
    return Path(f"{track}.json")


def write_record(track: Path, fields: dict[str, Any]) -> None:
    with text_output(record_path(track)) as file:
        file.write(json.dumps({**fields, "format_version": FORMAT_VERSION, "version": __version__}, indent=1) + "\n")


def read_record(track: Path) -> dict[str, Any]:
    path = record_path(track)
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise IdnascanError(f"{path} is from a newer idnascan. Upgrade idnascan.")
    except FileNotFoundError:
        raise IdnascanError(
            f"{track} has no record {path.name} beside it. Keep the two together, as `idnascan predict` wrote them."
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise IdnascanError(f"{path} is damaged ({error}). Copy it again, or repeat that scan.") from error
    return dict(fields)


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_checksum(value: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def describe_differences(job: dict[str, Any], other: dict[str, Any]) -> str:
    """The names of what differs between two scans, such as "genome and --bin"; empty if nothing does."""
    return " and ".join(name for name in job | other if job.get(name) != other.get(name))
