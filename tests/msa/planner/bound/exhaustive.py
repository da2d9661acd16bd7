"""The fastest plan of a tiny program, by trying every placement of whole copies.

It shares nothing with the planner or the bound: `verify` and `allocate` say what is safe, and
`simulate` what is fast.
"""

import random
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, product

import msa

KiB = 1024


def tiny_case(seed):
    """About five steps that compete for a few KiB, some in a loop or a branch. 1 KiB takes 1 µs."""
    draw = random.Random(seed)
    b = msa.ProgramBuilder()
    names = (f"v{i}" for i in range(100))

    def size():
        return draw.randint(1, 4) * KiB

    def steps(count, visible, last_size=None):
        visible = list(visible)
        for left in reversed(range(count)):
            reads = list(dict.fromkeys([visible[-1], draw.choice(visible)]))
            options = {"size": last_size if last_size and not left else size()}
            if options["size"] == reads[0].size and draw.random() < 0.7:
                sharing = [{"overwrites": reads[0]}, {"may_overwrite": reads[:1]}]
                options |= sharing[draw.random() < 0.7]
            seconds = draw.choice([0, 0, 2, 5, 9]) * 1e-6
            visible.append(b.step(next(names), reads=reads, seconds=seconds, **options))
        return visible

    inputs = [draw.choice([b.parameter, b.constant])(name, size=size()) for name in "xw"]
    form = draw.choice(["line", "line", "loop", "branch"])
    known = steps(draw.randint(3, 4) if form == "line" else 1, inputs)
    last = known[-1]
    if form == "loop":

        def body(current):
            return steps(2, [*inputs, current], last.size)[-1:]

        (last,) = b.loop("loop", trips=draw.choice([1, 3]), carry=[last], body=body)
    elif form == "branch":
        arms = [lambda count=count: steps(count, known, KiB)[-1:] for count in (1, 2)]
        (last,) = b.branch("branch", b.step("which", size=0), branches=arms)
    if form != "line":
        last = steps(1, [*inputs, last])[-1]
    target = msa.Target(alternate_bytes=draw.randint(3, 8) * KiB, default_bandwidth=KiB * 1e6)
    program = b.build(outputs=[last])
    whole = {name: replace(value, slice_bytes=0) for name, value in program.values.items()}
    return replace(program, values=whole), target


class TooManyPlacementsError(Exception):
    pass


def optimum(program, target, at_most, budget=5000):
    """The fastest safe plan, or None if none takes `at_most` seconds."""

    def spend(item=None):
        nonlocal budget
        if (budget := budget - 1) < 0:
            raise TooManyPlacementsError
        return item

    sizes = {name: value.size for name, value in program.values.items() if value.size}
    names = sorted(sizes, key=sizes.get, reverse=True)
    stories = {
        name: [
            story
            for story in map(spend, _stories(program, name))
            if _is_safe(_placement(program, target, *story), decided={name})
        ]
        for name in names
    }
    possible = {name: {site for sites, _ in stories[name] for site in sites} for name in names}
    best, limit = None, at_most * (1 + 1e-9)

    def extend(undecided, on_chip, copies):
        nonlocal best, limit
        spend()
        # No story is better than being on chip for nothing, so this is a bound on all of them.
        hopeful = on_chip.union(*map(possible.get, undecided))
        seconds = msa.simulate(_placement(program, target, hopeful, copies)).seconds
        placement = _placement(program, target, on_chip, copies)
        if seconds > limit or not _is_safe(placement, decided=set(names) - set(undecided)):
            return
        if undecided:
            for sites, moves in stories[undecided[0]]:
                extend(undecided[1:], on_chip | sites, copies + moves)
            return
        try:
            best, limit = msa.allocate(placement), seconds * (1 - 1e-9)
        except msa.NoFitError:
            return
        msa.verify(best)

    extend(names, frozenset(), ())
    return best


def _stories(program, name):
    """Each choice of accesses on chip, with at most one eviction and a prefetch per read."""
    value, reads, end = program.values[name], program.readers[name], len(program.steps) - 1
    written = -1 if value.is_input else program.writer[name]
    sites = [(at, name) for at in (written, *reads) if 0 <= at < end]
    for count in reversed(range(len(sites) + 1)):
        for on_chip in map(frozenset, combinations(sites, count)):
            evictions = [None]
            if (written, name) in on_chip and reads:
                spans = combinations_with_replacement(range(written + 1, reads[-1] + 1), 2)
                evictions += [msa.Copy(name, "eviction", *span) for span in spans]
            used = [at for at in reads if (at, name) in on_chip]
            prefetches = [
                [None, *(msa.Copy(name, "prefetch", at, done) for at in range(after + 1, done + 1))]
                for after, done in zip([written, *used], used, strict=False)
            ]
            options = [product(evictions, *prefetches)]
            if used and value.role == "parameter":
                free = msa.Copy(name, "prefetch", 0, 0, cross_program=True)
                again = [msa.Copy(name, "prefetch", at, end) for at in range(used[-1] + 1, end + 1)]
                options.append(product([free], *prefetches[1:], [None, *again]))
            for choice in (choice for option in options for choice in option):
                yield on_chip, tuple(filter(None, choice))


def _placement(program, target, on_chip, copies):
    """Of the copies that start together, the one that is needed first goes first."""
    in_order = tuple(sorted(copies, key=lambda copy: copy.done))
    return msa.Placement(program, target, frozenset(on_chip), in_order)


def _is_safe(placement, decided):
    try:
        msa.verify(placement)
    except msa.UnsafePlanError as error:
        return all(v.kind == "alias" and not decided.issuperset(v.values) for v in error.violations)
    return True
