"""An output folder. We replace or delete only what we wrote there, one run at a time."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import InputError
from .files import digest, drop_partials, replacing, write_text

LEDGER, LOCK = '.incfew-files', '.incfew-lock'


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and leaves no trace if nothing is written into it."""
    missing = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f'Another run is writing to {folder}. Wait, or choose another.') from None
    except FileExistsError, NotADirectoryError:
        raise InputError(f'{folder} is a file or lies under one. Name a folder.') from None
    except OSError as error:
        raise InputError(f'Cannot write to {folder}: {error.strerror}.') from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release instead.
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in missing:
                path.rmdir()


class OwnedFolder:
    """A file is ours if the folder's ledger has its digest, so one that a user changed is theirs.

    The ledger has a JSON line `[name, digest]` for each, added before the file takes its place.
    `[pattern, null]` claims what a library is writing, until `writing` ends.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self._read_ledger()

    def _read_ledger(self) -> None:
        self._digests: dict[str, set[str]] = {}
        self._claims: list[str] = []
        self._changed = False
        with suppress(OSError), (self.path / LEDGER).open('rb') as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # A kill may cut the last.
                    self._remember(*json.loads(line))

    def _remember(self, name: str, content: str | None) -> None:
        if Path(name).is_absolute() or '..' in Path(name).parts:
            raise ValueError('outside the folder')
        if content is None:
            self._claims.append(name)
        else:
            self._digests.setdefault(name, set()).add(content)

    def _record(self, name: str, content: str | None) -> None:
        with (self.path / LEDGER).open('a', encoding='ascii') as ledger:
            ledger.write(f'\n{json.dumps([name, content])}')
        self._remember(name, content)
        self._changed = True

    def _name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    def owns(self, file: Path) -> bool:
        name = self._name(file)
        if file.is_symlink() or not file.is_file():
            return False
        claimed = any(fnmatchcase(name, pattern.replace('**/', '')) for pattern in self._claims)
        return claimed or (name in self._digests and digest(file) in self._digests[name])

    def matching(self, patterns: Iterable[str]) -> list[Path]:
        return [file for pattern in patterns for file in sorted(self.path.glob(pattern))]

    def check_free(self, files: Iterable[Path]) -> None:
        """Raises an `InputError` if writing these would destroy someone else's file."""
        taken = []
        for file in files:
            folders = [self.path / each for each in file.relative_to(self.path).parents]
            taken += [each for each in folders if os.path.lexists(each) and not each.is_dir()]
            if os.path.lexists(file) and not self.owns(file):
                taken.append(file)
        if names := list(dict.fromkeys(map(self._name, taken))):
            more = f' and {len(names) - 3} more' if names[3:] else ''
            raise InputError(
                f'{self.path} holds {", ".join(names[:3])}{more}: not ours, or changed since we '
                'wrote there. Nothing was replaced. Choose another --out.'
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The block in which a run may write."""
        with locked(self.path):
            self._read_ledger()
            try:
                yield
            finally:
                self._settle()

    @contextmanager
    def replacing(self, file: Path) -> Iterator[Path]:
        """As `files.replacing`, for a file of ours or a new one."""
        with replacing(file) as partial:
            yield partial
            self.check_free([file])
            self._record(name := self._name(file), content := digest(partial))
        self._digests[name] = {content}

    def write(self, name: str, text: str) -> None:
        with self.replacing(self.path / name) as partial:
            partial.write_text(text, 'utf-8', 'backslashreplace')

    def claim(self, patterns: Iterable[str]) -> None:
        """Makes ours whatever a library is about to write under these names."""
        for pattern in patterns:
            self.check_free(self.matching([pattern]))
            self._record(pattern, None)

    def remove(self, patterns: Iterable[str]) -> None:
        """Those of the matches that are ours, and the folders that this leaves empty."""
        for file in filter(self.owns, self.matching(patterns)):
            file.unlink()
            with suppress(OSError):
                for folder in file.relative_to(self.path).parents[:-1]:
                    (self.path / folder).rmdir()

    def _settle(self) -> None:
        """Turns the claims into digests, and forgets the files that are gone."""
        if not (self._claims or self._changed):
            return
        claimed = filter(self.owns, self.matching(self._claims))
        self._digests |= {self._name(file): {digest(file)} for file in claimed}
        self._claims = []
        kept = [name for name in self._digests if (self.path / name).exists()]
        lines = (json.dumps([name, each]) for name in kept for each in self._digests[name])
        write_text(self.path / LEDGER, '\n'.join(lines))
        drop_partials(self.path)
