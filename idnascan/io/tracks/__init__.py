"""Tracks of scored intervals: bedGraph, bgzipped bedGraph, bigWig and TSV."""

from idnascan.io.tracks.formats import TrackFormat, track_format
from idnascan.io.tracks.reader import read_track
from idnascan.io.tracks.rows import Rows
from idnascan.io.tracks.writer import TrackWriter, open_tracks

__all__ = ["Rows", "TrackFormat", "TrackWriter", "open_tracks", "read_track", "track_format"]
