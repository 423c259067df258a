"""Serving the page on this computer only."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from waitress.server import BaseWSGIServer, create_server

from idnascan.errors import IdnascanError
from idnascan.io.genome import Genome
from idnascan.web.app import MAX_REQUEST_BYTES, create_app
from idnascan.web.scans import Scanner

HOST = "127.0.0.1"


@contextmanager
def open_server(
    port: int = 0, models: Sequence[str] = (), genome: Path | None = None, device: str = "auto", precision: str = "auto"
) -> Iterator[BaseWSGIServer]:
    """A server that listens on `port`, or on any free one for 0; its `run` answers until interrupted.

    It offers the bundled models and `models`; with `genome`, regions of it can be scanned too.
    """
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.create_server((HOST, port)))
        except OSError as error:
            raise IdnascanError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from error
        scanner = Scanner(models, stack.enter_context(Genome(genome)) if genome else None, device, precision)
        if not scanner.offers:
            raise IdnascanError("There is no model to offer. Give one with --model.")
        scanner.model(next(iter(scanner.offers)))  # A wrong device is refused now, not on the page.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        # Bodies a little too large reach the application, whose refusal says more than the server's.
        server = create_server(create_app(scanner), sockets=[listener], max_request_body_size=32 * MAX_REQUEST_BYTES)
        stack.callback(server.close)
        yield server
