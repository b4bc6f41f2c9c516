"""The one way in which metaprior writes a file.

A writer replaces only a file of the kind that it writes itself, which it knows by its content. So
a slip of the hand cannot cost anyone a registry or a table of studies, and no writer needs a list
of its inputs.

    files.write(path, text, files.SAVED_PRIOR)    # A path that the user chose.
    files.require_writable(path, files.REPORT)    # The same checks alone, before long work.
    files.overwrite(path, content)                # A path of our own, such as a cache's.

Each expands `~`, and raises a `MetapriorError` that names the path and the cause. A write is all
or nothing: whatever stops it, the old file stays whole. It goes through a link to the file that
the link names, and a file that is replaced keeps its permissions.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from metaprior.common.errors import MetapriorError

type FilePath = str | os.PathLike[str]

# Every mark lies well within this many bytes of the start.
HEAD_BYTES = 4096


@dataclass(frozen=True)
class Kind:
    """A kind of file that metaprior writes, and a pattern that only its first bytes hold."""

    name: str
    mark: bytes


# Also a pilot's prior: both have the header of `priors.storage`.
SAVED_PRIOR = Kind("a saved prior", rb'\A\s*\{\s*"format":\s*"metaprior"')
# Two lines of the head of report.html, which every release has had.
REPORT = Kind(
    "a report by metaprior",
    rb"style-src 'unsafe-inline'; img-src data:\">\s*<link rel=\"icon\" href=\"data:,\">",
)


def expanded(path: FilePath) -> Path:
    """With `~` as the home folder. Unlike `Path.expanduser`, it takes Excel's `~$book.xlsx`."""
    return Path(os.path.expanduser(path))


def write(path: FilePath, content: str | bytes, kind: Kind) -> Path:
    """Write a new file, or replace an empty one or one of this `kind`. Text is saved as UTF-8."""
    require_writable(path, kind)
    return overwrite(path, content)


def require_writable(path: FilePath, kind: Kind) -> None:
    """Raise the error that `write` would, as far as it can be known without writing."""
    with _writing(path):
        target = _target(path)
        if not target.exists():
            return
        with target.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head and not re.search(kind.mark, head):
            raise ValueError(
                f"a file of that name exists, and is not {kind.name}. Choose another name"
            )


def overwrite(path: FilePath, content: str | bytes) -> Path:
    """Write a file, whatever it held. The caller must know that nothing of the user's is lost."""
    overwrite_all({Path(path): content})
    return expanded(path)


def overwrite_all(contents: Mapping[Path, str | bytes]) -> None:
    """Like `overwrite`, for files that belong together: none is replaced until all are written."""
    with ExitStack() as stack:
        moves = []
        for path, content in contents.items():
            with _writing(path):
                target = _target(path)
                moves.append((path, stack.enter_context(_drafted(target, content)), target))
        for path, draft, target in moves:
            with _writing(path):
                draft.replace(target)


def create(path: Path, content: bytes) -> None:
    """Make a file whole, unless another process is first. An `OSError` is left to the caller."""
    target = Path(os.path.realpath(path))
    with _drafted(target, content) as draft:
        try:
            os.link(draft, target)  # Unlike renaming, this never replaces a file.
        except OSError:
            if not target.exists():  # The disk has no hard links, as on a memory stick.
                draft.rename(target)


@contextmanager
def _drafted(target: Path, content: str | bytes) -> Iterator[Path]:
    """The content, safely on the disk beside its target under a passing name."""
    # A name read from a file system can hold half a character, which UTF-8 cannot.
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    draft = target.with_name(f".metaprior-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                with suppress(PermissionError):  # Some shared disks have no permissions to set.
                    shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def _target(path: FilePath) -> Path:
    """The file behind any links, if a plain file may be put there."""
    target = expanded(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"there is no folder {target.parent}")
    if target.is_dir():
        raise ValueError("it is a folder. Name a file in it")
    if target.exists() and not target.is_file():
        raise ValueError("it is not a plain file. Choose another name")
    # Renaming asks only for the folder's permission, and would pass over the file's own.
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError("it is read-only. Choose another name")
    return target


@contextmanager
def _writing(path: FilePath) -> Iterator[None]:
    """Gives any failure as a message that names the path."""
    try:
        yield
    except OSError as error:
        raise MetapriorError(f"Cannot write {path}: {error.strerror or error}.") from None
    except (RuntimeError, ValueError) as error:  # Our own causes, a loop of links, or a null.
        raise MetapriorError(f"Cannot write {path}: {error}.") from None
