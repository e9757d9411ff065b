"""The timer that the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import second_python


class RemoteCall:
    """The call that `create_call(*arguments)` returns, created and timed in the second Python."""

    def __init__(self, create_call: Callable[..., Callable[[], Any]], *arguments: Any) -> None:
        self.create_call, self.arguments = create_call, arguments

    def time_locally(self, budget_seconds: float) -> tuple[float, Any]:
        return time_call(self.create_call(*self.arguments), budget_seconds)


type Call = Callable[[], Any] | RemoteCall


def time_call(call: Call, budget_seconds: float = 1.0) -> tuple[float, Any]:
    """Return the median seconds of as many calls as fit in `budget_seconds`, and the last result.

    Other libraries' threads spin for a while after their work, so this first waits for them.
    """
    if isinstance(call, RemoteCall):
        return second_python.run_function(call.time_locally, budget_seconds)
    time.sleep(min(budget_seconds, 0.25))
    times: list[float] = []
    # Short calls run at least three times, since the first may include page faults.
    while sum(times) < max(budget_seconds, 0.1 * (len(times) < 3)) and len(times) < 2000:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times), result


def time_interleaved(calls: dict[Any, Call], budget_seconds: float) -> dict[Any, float]:
    """Return each call's median seconds. Short calls alternate three times, to cancel drift."""

    def time_each() -> dict[Any, float]:
        return {name: time_call(call, budget_seconds)[0] for name, call in calls.items()}

    repetitions = [time_each()]
    while len(repetitions) < 3 and sum(repetitions[0].values()) < 10 * budget_seconds:
        repetitions.append(time_each())
    return {name: statistics.median(times[name] for times in repetitions) for name in calls}
