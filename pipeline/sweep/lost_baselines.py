"""Baselines that took a worker down with them. Their cases run again without them, and later ones are spared."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.results.record import Outcome
from pipeline.sweep.worker import Order

if TYPE_CHECKING:
    from pipeline.operations.protocol import Baseline


class LostBaselines:
    def __init__(self) -> None:
        self._endings: dict[Hashable, Outcome] = {}

    def add(self, order: Order, name: str, ending: Outcome) -> None:
        self._endings |= {_key(order, each): ending for each in order.plan.baselines if each.subject.name == name}

    def spare(self, order: Order) -> Order:
        plan = order.plan
        for baseline in plan.baselines if self._endings else ():
            if ending := self._endings.get(_key(order, baseline)):
                plan = plan.without(baseline, ending.status, ending.message)
        return replace(order, plan=plan)


def _key(order: Order, baseline: "Baseline") -> Hashable:
    return baseline.subject, order.kernel_limit_s, *order.plan.tensors.values()
