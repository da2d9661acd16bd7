"""Linear programs written as inequalities, and a proven bound on their minimum.

Put any price on each row, never a negative one on an inequality, and add the priced rows to the
costs. What is left is minimised one variable at a time, and is at most the true minimum. The solver
only suggests the prices, so its tolerances and limits can weaken the bound but not falsify it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

PIVOTS_PER_ROW = 10
"""The solver's budget. It usually needs less than one."""


class Sum:
    """Variables times coefficients. Variable 0 always equals 1, which gives the constants."""

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[tuple[int, float], ...] = ()) -> None:
        self.terms = terms

    def __add__(self, other: Sum) -> Sum:
        return Sum(self.terms + other.terms)

    def __sub__(self, other: Sum) -> Sum:
        return self + -1.0 * other

    def __rmul__(self, factor: float) -> Sum:
        return Sum(tuple([(variable, factor * weight) for variable, weight in self.terms]))


ZERO, ONE = Sum(), Sum(((0, 1.0),))


def total(sums: Iterable[Sum]) -> Sum:
    return Sum(tuple([term for each in sums for term in each.terms]))


class LinearProgram:
    """Minimise what is paid, over variables that lie between 0 and a finite limit."""

    def __init__(self) -> None:
        self.section = 0
        """Where new rows go. Sections are priced one after another, which keeps time linear."""
        self._limits = [1.0]
        self._costs: list[Sum] = []
        self._sides: list[Sum] = []
        self._is_equation: list[bool] = []
        self._sections: list[int] = []

    def variable(self, limit: float = 1.0) -> Sum:
        if limit <= 0:
            return ZERO
        self._limits.append(limit)
        return Sum(((len(self._limits) - 1, 1.0),))

    def pay(self, cost: Sum) -> None:
        self._costs.append(cost)

    def at_most(self, smaller: Sum, larger: Sum) -> None:
        self._sides += smaller, larger
        self._is_equation.append(False)
        self._sections.append(self.section)

    def equal(self, left: Sum, right: Sum) -> None:
        self.at_most(left, right)
        self._is_equation[-1] = True

    def proven_minimum(self) -> float:
        """A number that the true minimum is not below, and with one section hardly above."""
        limits, rows, sections = np.array(self._limits), self._rows(), np.array(self._sections)
        _, variables, weights = _flatten(self._costs)
        costs = _sums(variables, weights, len(limits))
        for section in np.unique(sections):
            part = rows.where((sections == section) & rows.can_break(limits))
            priced = part.weight * part.best_prices(costs, limits)[part.row]
            costs += _sums(part.variable, priced, len(limits))
        return math.fsum([costs[0], *np.minimum(costs[1:], 0) * limits[1:]])

    def _rows(self) -> _Rows:
        side, variable, weight = _flatten(self._sides)
        cells, cell = np.unique(side // 2 * len(self._limits) + variable, return_inverse=True)
        row, variable = np.divmod(cells, len(self._limits))
        weight = _sums(cell, np.where(side % 2, -weight, weight), len(cells))
        return _Rows(row, variable, weight, np.array(self._is_equation))


@dataclass(frozen=True)
class _Rows:
    """Sums that must be 0 or at most 0, as a list of terms sorted by row."""

    row: Ints
    variable: Ints
    weight: Floats
    is_equation: NDArray[np.bool_]

    def per_row(self, amounts: Floats) -> Floats:
        return _sums(self.row, amounts, len(self.is_equation))

    def can_break(self, limits: Floats) -> NDArray[np.bool_]:
        counts = (self.weight > 0) | (self.variable == 0)
        return self.is_equation | (self.per_row(counts * self.weight * limits[self.variable]) > 0)

    def where(self, chosen: NDArray[np.bool_]) -> _Rows:
        kept = chosen[self.row]
        row = (np.cumsum(chosen) - 1)[self.row[kept]]
        return _Rows(row, self.variable[kept], self.weight[kept], self.is_equation[chosen])

    def best_prices(self, costs: Floats, limits: Floats) -> Floats:
        """The dual solution, or zeros if the solver has none."""
        import highspy

        count, is_term = len(self.is_equation), self.variable != 0
        used, column = np.unique(self.variable[is_term], return_inverse=True)
        right = -self.per_row(self.weight * ~is_term)
        left = np.where(self.is_equation, right, -np.inf)
        starts = np.searchsorted(self.row[is_term], np.arange(count))
        scale = math.sqrt(np.abs(costs[used]).max(initial=1.0))

        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("solver", "simplex")
        solver.setOptionValue("simplex_iteration_limit", PIVOTS_PER_ROW * count)
        solver.addCols(
            len(used), costs[used] / scale, 0 * limits[used], limits[used], 0, [], [], []
        )
        solver.addRows(count, left, right, len(column), starts, column, self.weight[is_term])
        solver.run()
        solution = solver.getSolution()
        if not solution.dual_valid or len(solution.row_dual) != count:
            return np.zeros(count)
        prices: Floats = -scale * np.array(solution.row_dual)
        prices[(prices < 0) & ~self.is_equation] = 0
        return prices


def _flatten(sums: list[Sum]) -> tuple[Ints, Ints, Floats]:
    """For every term: the index of its sum, its variable and its coefficient."""
    terms = [each.terms for each in sums]
    flat = np.fromiter(chain.from_iterable(chain.from_iterable(terms)), np.float64)
    owner = np.repeat(np.arange(len(terms)), np.fromiter(map(len, terms), np.int64))
    return owner, flat[::2].astype(np.int64), flat[1::2]


def _sums(index: Ints, amounts: Floats, count: int) -> Floats:
    return np.bincount(index, amounts, count).astype(np.float64)
