"""Files that are complete or absent, whatever stops the writing."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ENDINGS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, in a folder of its own, that takes the place of `path` on success."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device; give a file name")
    try:
        with scratch_folder(target.parent) as folder:
            scratch = folder / path.name
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        if not error.errno:
            raise
        # Name the file that the user asked for, in place of the scratch file.
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, by default a temporary one, that neither an error nor a signal leaves."""
    with _ending_after_cleanup():
        folder = Path(tempfile.mkdtemp(prefix=".gpuclust-", dir=parent))
        try:
            yield folder
        except OSError as error:
            if error.errno and not error.filename:  # as when the disk is full
                error.filename = str(folder.parent)
            raise
        finally:
            try:
                shutil.rmtree(folder, ignore_errors=True)
            except KeyboardInterrupt:
                shutil.rmtree(folder, ignore_errors=True)
                raise


@contextmanager
def _ending_after_cleanup() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the block as Ctrl-C does, and only then end the process.

    A signal that the program handles or ignores, as under nohup, is left alone.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not cut the cleanup short
            raise KeyboardInterrupt

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [s for s in _ENDINGS if may_handle and signal.getsignal(s) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
