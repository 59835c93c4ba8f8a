"""One bar for a whole study, with the time left. Where there is no terminal, a line for each tenth."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from simlib.runner.plan import Job, Plan

_REPORT_SECONDS = 5
_LOOKING = 0.02  # the most of the time that goes to looking for the jobs' files
_PRIOR_SECONDS = 10  # of work at the planned speed, which steadies the first estimates of the real one


class Forecast:
    """The planned cost of the jobs that are left, at the speed of those that have ended."""

    def __init__(self, plan: Plan, slots: int) -> None:
        self._plan, self._slots = plan, slots
        self.jobs = self.left = len(plan.pending)
        self._work = self._work_left = self._seconds(plan.pending)
        self._last_ended = 0.0

    def _seconds(self, jobs: set[Job]) -> float:
        return sum(self._plan.cost(stage, key).seconds for stage, key, _ in jobs) / self._slots

    def look(self, elapsed: float) -> None:
        """At the files in the folder."""
        left = self._plan.unfinished() & self._plan.pending
        if len(left) < self.left:
            self.left, self._work_left, self._last_ended = len(left), self._seconds(left), elapsed

    @property
    def share(self) -> float:
        """Of the work that is done."""
        return (self._work - self._work_left) / (self._work + _REPORT_SECONDS)

    def seconds_left(self, elapsed: float) -> float:
        pace = (self._last_ended + _PRIOR_SECONDS) / (self._work - self._work_left + _PRIOR_SECONDS)
        return max(pace * self._work_left - (elapsed - self._last_ended), self.left > 0) + _REPORT_SECONDS

    def in_words(self, elapsed: float) -> str:
        if not self.left:
            return "writing the report"
        left = timedelta(seconds=round(self.seconds_left(elapsed)))
        return f"{self.jobs - self.left:,} of {self.jobs:,} jobs, about {left} left"


@contextmanager
def progress_bar(plan: Plan, slots: int) -> Iterator[Callable[[], None]]:
    """Gives the function that brings the bar up to date."""
    console, forecast, name = Console(stderr=True), Forecast(plan, slots), plan.study.settings.name
    columns = TextColumn(name, markup=False), BarColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_interactive
    )
    task, began = bar.add_task(forecast.in_words(0), total=1), time.monotonic()
    next_look, tenths = 0.0, -1

    def tick() -> None:
        nonlocal next_look, tenths
        if (elapsed := time.monotonic() - began) >= next_look:
            forecast.look(elapsed)
            next_look = elapsed + (time.monotonic() - began - elapsed) / _LOOKING
        bar.update(task, completed=forecast.share, description=forecast.in_words(elapsed), refresh=True)
        if bar.disable and forecast.left and int(10 * forecast.share) > tenths:
            tenths = int(10 * forecast.share)
            console.out(f"{name}: {forecast.in_words(elapsed)}", highlight=False)

    with bar:
        yield tick
