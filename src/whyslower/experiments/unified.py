"""Reads a unified diff and applies it in memory. `git apply` may be missing, and `patch` writes through links."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_BEYOND_LINES = re.compile(rb"(rename|copy) from |GIT binary patch|Binary files .* differ")
_NOTHING = "/dev/null"
Changes = dict[Path, bytes | None]  # each file's new content; None removes it


class Misfit(Exception):
    """The message completes "the patch ..."."""


@dataclass
class _Hunk:
    start: int  # counted from 0
    lines: list[tuple[bytes, bytes]] = field(default_factory=list)  # the mark, and the text with its ending


@dataclass
class _FileDiff:
    old: str
    new: str
    hunks: list[_Hunk] = field(default_factory=list)


def apply_diff(diff: bytes, folder: Path, read: Callable[[Path], bytes | None]) -> Changes:
    """`read` gives a file's content, or None if there is none. Files are named by their real paths."""
    changes: Changes = {}
    for part in _parse(diff):
        path = _target(part, folder, lambda path: path in changes or read(path) is not None)
        before = changes[path] if path in changes else read(path)
        if part.old == _NOTHING and before:
            raise Misfit(f"makes {path.name}, which exists already")
        content = _patched(before or b"", part.hunks, path.name)
        changes[path] = None if part.new == _NOTHING else content
    changes = {path: content for path, content in changes.items() if content != read(path)}
    if not changes:
        raise Misfit("changes nothing")
    return changes


def as_plain(diff: bytes) -> bytes:
    """Undoes what saving may have done to it: PowerShell writes UTF-16, and git may be set to colour always."""
    if diff.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        diff = diff.decode("utf-16", "replace").encode()
    diff = diff.removeprefix(codecs.BOM_UTF8)
    return _COLOUR.sub(b"", diff) if _COLOUR.match(diff) else diff


def _parse(diff: bytes) -> list[_FileDiff]:
    lines = io.BytesIO(as_plain(diff)).readlines()[::-1]
    parts: list[_FileDiff] = []
    has_begun = False  # a mailed patch has any prose before its first file
    while lines:
        line = lines.pop()
        has_begun = has_begun or line.startswith(b"diff ")
        if (has_begun or parts) and _BEYOND_LINES.match(line):
            raise Misfit("renames or copies a file, or changes a binary one; only changes to lines can be tried")
        if line.startswith(b"--- ") and lines and lines[-1].startswith(b"+++ "):
            parts.append(_FileDiff(_name(line), _name(lines.pop())))
        elif parts and (header := _HUNK.match(line)):
            start, old, new = (int(number or 1) for number in header.groups())
            parts[-1].hunks.append(_read_hunk(_Hunk(start - bool(old)), old, new, lines))
            if _goes_on(lines):
                raise Misfit(f"has more lines than `{header[0].decode()}` says; make it anew instead of editing it")
    if not parts or not all(part.hunks for part in parts):
        raise Misfit("is not a unified diff, such as `git diff` or `diff -u` prints")
    return parts


def _read_hunk(hunk: _Hunk, old: int, new: int, lines: list[bytes]) -> _Hunk:
    while old > 0 or new > 0:
        # Editors strip the space that marks an empty line, and the empty lines at the end.
        line = lines.pop() if lines else b"\n"
        mark, text = (b" ", line) if line in (b"\n", b"\r\n") else (line[:1], line[1:])
        old, new = old - (mark != b"+"), new - (mark != b"-")
        if mark not in b" +-" or min(old, new) < 0 or len(hunk.lines) > 1_000_000:
            raise Misfit("is cut short or damaged")
        if lines and lines[-1].startswith(b"\\"):
            lines.pop()
            hunk.lines.append((mark, text.removesuffix(b"\n")))
        else:
            hunk.lines.append((mark, text.removesuffix(b"\n") + b"\n"))
    return hunk


def _goes_on(lines: list[bytes]) -> bool:
    """Whether changes follow that no hunk counts. A mailed patch ends with a line of two dashes."""
    marks: tuple[bytes, ...] = (b"+", b"-")
    for line in reversed(lines):
        if not line.strip(b"\r\n"):
            marks = (b"+",)  # after an empty line, a dash may begin a bullet of prose
        elif line.startswith(b"--- ") or line.rstrip() == b"--" or not line.startswith((b" ", b"+", b"-")):
            return False
        elif line.startswith(marks):
            return True
    return False


def _name(header: bytes) -> str:
    name = header[4:].split(b"\t")[0].strip()
    if name.startswith(b'"') and name.endswith(b'"'):
        name = name[1:-1].decode("unicode_escape", "replace").encode("latin-1", "replace")
    return os.fsdecode(name.replace(b"\0", b""))


def _target(part: _FileDiff, folder: Path, exists: Callable[[Path], bool]) -> Path:
    """Git names files from the top of the repository, which may lie above the folder."""
    names = [name for name in (part.old, part.new) if name != _NOTHING]
    if all(name.startswith(("a/", "b/")) for name in names):
        names = [name[2:] for name in names]
    # Of `diff -u train.py.orig train.py` the second is meant, and of `diff -u train.py fixed.py` the first.
    names.sort(key=lambda name: not name.endswith(".py"))
    tops = [parent for parent in folder.parents if (parent / ".git").exists()]
    paths = [Path(os.path.realpath(base / name)) for name in names for base in (folder, *tops[:1])]
    found = next(filter(exists, paths), paths[0] if paths and part.old == _NOTHING else None)
    if found is None:
        raise Misfit(f"changes {next(iter(names), _NOTHING)}, which is not in {folder}")
    return found


def _patched(content: bytes, hunks: list[_Hunk], name: str) -> bytes:
    lines = io.BytesIO(content).readlines()
    bare = [_bare(line) for line in lines]
    result: list[bytes] = []
    done = 0
    for hunk in hunks:
        wanted = [_bare(text) for mark, text in hunk.lines if mark != b"+"]
        starts = sorted(range(done, len(lines) - len(wanted) + 1), key=lambda start: abs(start - hunk.start))
        start = next((start for start in starts if bare[start : start + len(wanted)] == wanted), None)
        if start is None:
            raise Misfit(f"does not fit {name} at line {hunk.start + 1}")
        result += lines[done:start]
        done = start
        for mark, text in _with_endings_of(lines[start:][: len(wanted)] or lines, hunk):
            result += [text] if mark == b"+" else [lines[done]] if mark == b" " else []
            done += mark != b"+"
    result += lines[done:]
    # The file's last line may have had no ending, and may no longer be the last.
    return b"".join([line if line.endswith(b"\n") else line + b"\n" for line in result[:-1]] + result[-1:])


def _with_endings_of(lines: list[bytes], hunk: _Hunk) -> list[tuple[bytes, bytes]]:
    """Where a patch's old lines end otherwise than the file's, it was saved that way, and its new lines were too."""
    old = [text for mark, text in hunk.lines if mark != b"+"]
    if not lines or (old and _ending(old[0]) == _ending(lines[0])):
        return hunk.lines
    return [(mark, re.sub(rb"\r*\n", _ending(lines[0]), text)) for mark, text in hunk.lines]


def _ending(line: bytes) -> bytes:
    return b"\r\n" if line.endswith(b"\r\n") else b"\n"


def _bare(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).rstrip()
