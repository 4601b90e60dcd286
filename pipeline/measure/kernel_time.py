"""A run's own duration on a GPU: the time in which one of its kernels, copies or memsets was under way."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.device.arguments import bind
from pipeline.device.cuda.activity import Span, tracing
from pipeline.device.launch import Launch
from pipeline.measure.instrument import Trial
from pipeline.measure.timing import MARK_BUILD


def traced_runs(trial: Trial, count: int) -> list[list[Span]]:
    """These are runs of their own: tracing adds to the time between events, for a kernel of many blocks."""
    mark = bind(trial.device, Launch(MARK_BUILD, (1, 1, 1), (1, 1, 1), ()), {})

    def marked() -> None:
        mark()
        trial.subject.run()
        mark()

    with tracing() as spans:
        trial.timer.rounds([replace(trial.subject, timed=marked)], count, trial.config.timing.mode)
    return between_marks(spans)


def between_marks(spans: Sequence[Span]) -> list[list[Span]]:
    marks = [index for index, span in enumerate(spans) if span.kernel == MARK_BUILD.entry.encode()]
    runs = (list(spans[first + 1 : last]) for first, last in zip(marks[::2], marks[1::2], strict=False))
    return [run for run in runs if run and all(0 < span.start_ns <= span.end_ns for span in run)]


def busy_ms(run: Sequence[Span]) -> float:
    """Gaps are left out, and overlaps count once."""
    busy = reached = 0
    for span in sorted(run, key=lambda span: span.start_ns):
        busy += max(0, span.end_ns - max(span.start_ns, reached))
        reached = max(reached, span.end_ns)
    return busy / 1e6
