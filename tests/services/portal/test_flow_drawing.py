import random
from itertools import combinations, pairwise

import pytest

from support.flows import help_line
from support.restaurant import target
from thrice.events.definitions.targets import Flow
from thrice.services.portal.flow_drawing import MOST_STEPS, Mark, draw, marked_branches
from thrice.services.views.release import Branch, Coverage


def tangle(seed):
    """With loops, steps that lead to themselves, and steps that nothing leads to."""
    chance = random.Random(seed)
    names = [f"{'s' * chance.randrange(40)}{index}" for index in range(chance.randint(1, 14))]
    steps = {
        name: {"branches": {to: "word " * chance.randrange(9) for to in chance.choices(names, k=chance.randrange(4))}}
        for name in names
    }
    return {"start": chance.choice(names), "steps": steps}


def drawn(definition):
    flow, chance = Flow(**definition), random.Random(0)
    return flow, draw(flow, [each._replace(mark=chance.choice(list(Mark))) for each in marked_branches(flow, None)])


def overlap(box, left, top, right, bottom):
    return left < box.x + box.width and box.x < right and top < box.y + box.height and box.y < bottom


def is_on_the_edge(point, box):
    (x, y), right, bottom = point, box.x + box.width, box.y + box.height
    return (y in (box.y, bottom) and box.x < x < right) or (x == right and box.y < y < bottom)


FLOWS = {"3 steps": target()["flow"], "30 steps": help_line()} | {f"seed {seed}": tangle(seed) for seed in range(25)}


@pytest.mark.parametrize("name", FLOWS)
def test_boxes_keep_apart_and_each_line_joins_its_steps_without_crossing_a_box(name):
    flow, drawing = drawn(FLOWS[name])
    assert drawing.steps.keys() == flow.steps.keys()
    assert sorted(line.branch.name for line in drawing.lines) == sorted(flow.branches)

    boxes = [*drawing.steps.values(), *(line.label for line in drawing.lines)]
    for box in boxes:
        assert 0 <= box.x <= drawing.width - box.width
        assert 0 <= box.y <= drawing.height - box.height
    for one, other in combinations(boxes, 2):
        assert not overlap(one, other.x, other.y, other.x + other.width, other.y + other.height)

    for line in drawing.lines:
        assert is_on_the_edge(line.points[0], drawing.steps[line.branch.destination])
        assert is_on_the_edge(line.points[-1], drawing.steps[line.branch.origin])
        for (x, y), (to_x, to_y) in pairwise(line.points):  # a curve stays within the rectangle of its two ends
            around = (min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y))
            assert [box for box in boxes if overlap(box, *around)] in ([], [line.label])


def test_the_start_is_on_top_and_only_a_loop_leads_up():
    flow, drawing = drawn(help_line())
    top = {name: box.y for name, box in drawing.steps.items()}
    assert (len(top), min(top, key=top.get)) == (30, flow.start)
    upward = {line.branch.name for line in drawing.lines if top[line.branch.destination] < top[line.branch.origin]}
    assert upward == {"anything_else->menu", "confirm_transfer->transfer", "loans->menu"}


def test_the_lines_of_a_tree_do_not_cross_whatever_the_order_of_its_steps():
    steps = [(str(n), {"branches": {str(to): "" for to in (2 * n, 2 * n + 1) if to < 32}}) for n in range(1, 32)]
    random.Random(1).shuffle(steps)
    _, drawing = drawn({"start": "1", "steps": dict(steps)})
    for one, other in combinations(drawing.lines, 2):
        if one.points[0][1] == other.points[0][1]:
            assert (one.points[0] < other.points[0]) == (one.points[-1] < other.points[-1])


def test_a_branch_added_since_the_run_is_not_called_untried():
    flow = Flow(start="a", steps={"a": {"branches": dict.fromkeys("abcd", "")}, "b": {}, "c": {}, "d": {}})
    counts = {"a": (3, 0), "b": (3, 1), "c": (0, 0)}
    branches = [
        Branch(branch=f"a->{to}", origin="a", destination=to, condition="", attempts=attempts, failures=failures)
        for to, (attempts, failures) in counts.items()
    ]
    marks = [branch.mark for branch in marked_branches(flow, Coverage.model_construct(branches=branches))]
    assert marks == [Mark.TESTED, Mark.FAILING, Mark.UNTRIED, Mark.UNKNOWN]


def test_a_flow_too_large_to_take_in_is_not_drawn():
    assert drawn({"start": "0", "steps": {str(n): {} for n in range(MOST_STEPS + 1)}})[1] is None
    each_leads_far = {str(n): {"branches": {str((n + 1) % 100): "", str((n + 50) % 100): ""}} for n in range(100)}
    assert drawn({"start": "0", "steps": each_leads_far})[1] is None
