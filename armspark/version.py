"""The release number, and a digest that tells two checkouts of one release apart."""

import hashlib
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

VERSION = "0.2.0"


def compute_source_digest(package_name: str) -> str:
    """Return the SHA-256, in hexadecimal, of the Python files of a package and of its subpackages."""
    sources = _iter_sources(resources.files(package_name))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _iter_sources(directory: Traversable) -> Iterator[bytes]:
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _iter_sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()
