"""A progress bar for long-running commands."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 0.5  # a faster command shows no bar
_REFRESH_SECONDS = 0.1
_BAR_FORMAT = "{desc:<12}{bar:30} {n}/{total} [{elapsed}]"


@contextmanager
def show_progress(step_count: int) -> Iterator[Callable[[str], None]]:
    """Yield a function that starts the next step, given its name. The first step is "Reading".

    The bar is drawn only if standard error is a terminal.
    """
    if not sys.stderr.isatty():
        yield lambda step_name: None
        return
    from tqdm import tqdm

    started_steps = ["Reading"]
    finished = threading.Event()

    def draw_bar() -> None:
        if finished.wait(_DELAY_SECONDS):
            return
        with tqdm(
            total=step_count, desc=started_steps[-1], bar_format=_BAR_FORMAT, leave=False
        ) as bar:
            while not finished.wait(_REFRESH_SECONDS):
                bar.n = len(started_steps) - 1
                bar.set_description_str(started_steps[-1])

    # A separate thread keeps the elapsed time current during a long step.
    thread = threading.Thread(target=draw_bar)
    thread.start()
    try:
        yield started_steps.append
    finally:
        finished.set()
        thread.join()
