"""Optional groups of packages, as named in setup.cfg."""

from importlib.util import find_spec

from idnascan.errors import IdnascanError

EXTRA_MODULES = {
    "explain": ("logomaker", "memelite", "umap"),
    "web": ("flask", "waitress"),
}


def require_extra(name: str) -> None:
    """Stop with what to install unless the packages of the extra `name` are present. Imports none of them."""
    if missing := [module for module in EXTRA_MODULES[name] if find_spec(module) is None]:
        raise IdnascanError(
            f"This command needs the '{name}' extra (missing: {', '.join(missing)}). "
            f"In the idnascan source folder, run: pip install '.[{name}]'"
        )
