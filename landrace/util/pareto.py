"""The Pareto front of score against size."""


def pareto_front(points: list[tuple[float, float]]) -> list[int]:
    """The indexes of the (score, size) points that no other beats on both, smallest first."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=lambda i: (points[i][1], -points[i][0])):
        if not front or points[index][0] > points[front[-1]][0]:
            front.append(index)
    return front
