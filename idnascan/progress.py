"""Progress bars, drawn on a terminal's stderr only while idnascan's notices are on."""

import logging

from tqdm import tqdm


def progress_bar(total: int | None, unit: str, description: str = "", initial: int = 0) -> tqdm:
    """A bar with rate and time left. Use it as a context manager and call `update`."""
    wanted = logging.getLogger("idnascan").isEnabledFor(logging.INFO)
    return tqdm(
        total=total, unit=unit, desc=description, initial=initial, unit_scale=True, leave=False,
        disable=None if wanted else True,
    )  # fmt: skip
