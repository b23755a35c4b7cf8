"""Walk a store's folders, and remember what each one holds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from armspark.io.file_system import FileInfo, FileSystem

# What Spark skips, and what Excel and S3's older tools leave beside the data.
_HIDDEN = re.compile(r"/(\.|~\$|_[^/=]*(/|$))|(\._COPYING_|_\$folder\$)$")


class Folders:
    def __init__(self, files: FileSystem) -> None:
        self.files = files
        self._listed: dict[str, dict[str, FileInfo]] = {}

    def inside(self, folder: str) -> dict[str, FileInfo]:
        """Return a folder's files and folders, by name."""
        if folder not in self._listed:
            self._listed[folder] = {entry.name: entry for entry in self.files.list_directory(folder or "/")}
        return self._listed[folder]

    def listed(self, folder: str) -> dict[str, FileInfo]:
        """The same, but nothing for a folder that there was no need to list."""
        return self._listed.get(folder, {})

    def has(self, folder: str, name: str) -> bool:
        if folder in self._listed:
            return name in self._listed[folder]
        with suppress(OSError):  # a job may have no right to look above its own path
            return self.files.get_file_info(f"{folder}/{name}") is not None
        return False

    def files_under(self, root: FileInfo) -> list[FileInfo]:
        """Return the files that are not hidden in a folder and below it, or else the one file."""
        if not root.is_directory:
            return [] if _HIDDEN.search(f"/{root.name}") else [root]
        entries = self.files.list_directory(root.path, is_recursive=True)
        of_folder = defaultdict[str, dict](dict)
        for entry in entries:
            of_folder[parent_of(entry.path)][entry.name] = entry
        self._listed |= of_folder
        return [e for e in entries if not e.is_directory and not _HIDDEN.search(e.path[len(root.path) :])]

    def matching(self, pattern: str) -> list[FileInfo]:
        """Return what a glob of Hadoop's matches: ``*``, ``?``, ``[a-c]``, ``{a,b}``, and ``\\`` to escape.

        A hidden name matches only a part that starts as it does, so ``log/*`` leaves out ``_temporary``.
        """
        if choice := re.search(r"(?<!\\)\{([^{}]*)\}", pattern):
            before, after = pattern[: choice.start()], pattern[choice.end() :]
            matches = (self.matching(before + each + after) for each in choice[1].split(","))
            return list({entry.path: entry for entries in matches for entry in entries}.values())
        top = re.match(r"[^*?\[\\]*(?=/|$)", pattern)[0]  # type: ignore[index]
        found = list(filter(None, [self.files.get_file_info(top or "/")]))
        for part in filter(None, pattern[len(top) :].split("/")):
            name = re.sub(r"\\(.)|\[\^", lambda sign: f"[{sign[1]}]" if sign[1] else "[!", part)
            inside = (
                entry for each in found if each.is_directory for entry in self.inside(each.path).values()
            )
            found = [
                entry
                for entry in inside
                if fnmatchcase(entry.name, name) and (part[0] in "._" or not _HIDDEN.search(f"/{entry.name}"))
            ]
        return found


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, nearest first, up to a bucket or just below the root."""
    while (path := parent_of(path)) and not path.endswith((":", ":/")):
        yield path
