"""The thorough search: a genetic algorithm (Fränti 2000).

Crossover pools the centers of two parents and merges them down to k. Mutation is one
split-merge cycle.
"""

import math

import numpy as np

from ckmeans import _tuning
from ckmeans._algorithms.config import FitContext
from ckmeans._algorithms.results import Solution, get_cost
from ckmeans._algorithms.search.cycles import LloydOperators, choose_operators
from ckmeans._algorithms.search.split_merge import run_cycles
from ckmeans._algorithms.search.stages import finalize_search, select_search_rows
from ckmeans._data.row_block import RowBlock
from ckmeans._types import Floats


def _create_offspring(operators: LloydOperators, first: Floats, second: Floats) -> Solution:
    rng, max_extra_centers = operators.rng, operators.max_extra_centers
    if max_extra_centers < len(second):
        second = second[rng.choice(len(second), max_extra_centers, replace=False)]
    offspring, _ = operators.merge_to_k(np.concatenate([first, second]))
    return min(offspring, operators.run_cycle(offspring, rng.random() ** 2)[0], key=get_cost)


def _evolve_population(operators: LloydOperators, best: Solution) -> Solution:
    size, generation_count = _tuning.get_population_shape(operators.estimate_cycles())
    values = operators.rows.values
    size = min(
        size, _tuning.get_max_population_size(values.size, values.itemsize, best.centers.size)
    )
    if size < 2:
        return run_cycles(operators, best, math.inf)
    # The memory bound has no room for the labels of a population, so it holds only centers.
    costs, population = [best.cost], [best.centers]
    for _ in range(size - 1):
        perturbed, _ = operators.run_cycle(best, _tuning.PERTURBATION_SPLIT_FRACTION)
        costs.append(perturbed.cost)
        population.append(perturbed.centers)
    best_costs: list[float] = []
    best_hit_count = 0  # offspring that reached the best optimum
    for generation in range(generation_count):
        previous_costs = best_costs[-_tuning.STAGNATION_GENERATIONS :]
        if len(previous_costs) == _tuning.STAGNATION_GENERATIONS and best.cost > (
            previous_costs[0] * (1 - _tuning.STAGNATION_GAIN)
        ):
            break
        best_costs.append(best.cost)
        for index in range(size):
            other_parent = population[index - operators.rng.integers(1, size)]
            offspring = _create_offspring(operators, population[index], other_parent)
            cost, gain = offspring.cost, best.cost - offspring.cost
            is_new = all(abs(cost - c) > _tuning.DUPLICATE_COST_TOLERANCE * c for c in costs)
            if cost < costs[index] and is_new:
                costs[index], population[index] = cost, offspring.centers
            best = offspring if gain > 0 else best
            if gain > _tuning.SAME_OPTIMUM_GAIN * cost:
                best_hit_count = 1
            elif gain >= -_tuning.SAME_OPTIMUM_GAIN * cost:
                best_hit_count += 1
            if best_hit_count == _tuning.MAX_BEST_HITS:
                return best
        operators.context.report_solution(f"generation {generation + 1}", best)
    return best


def run_genetic_search(rows: RowBlock, solution: Solution, context: FitContext) -> Solution:
    """Return an exact solution no worse than `solution`, whose cost must be positive."""
    search_rows = select_search_rows(rows, solution, _tuning.GENETIC_CORESET_FACTOR, context.rng)
    operators = choose_operators(search_rows, solution, context, math.inf)
    best = _evolve_population(operators, operators.refine_centers(solution.centers))
    return finalize_search(rows, best, solution, context)
