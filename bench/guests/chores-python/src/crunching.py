"""The twin of `../../chores/src/crunch.rs`. Run as a program, it prints the sum for its argument."""

import sys

LETTERS = 200


def crunch(pairs: int) -> int:
    seed = 1

    def word() -> list[int]:
        nonlocal seed
        return [(seed := seed * 75 % 65_537) % 4 for _ in range(LETTERS)]

    return sum(distance(word(), word()) for _ in range(pairs))


def distance(start: list[int], end: list[int]) -> int:
    row = list(range(len(end) + 1))
    for old in start:
        diagonal = row[0]
        row[0] += 1
        for at, new in enumerate(end):
            least = min(diagonal + (old != new), row[at] + 1, row[at + 1] + 1)
            diagonal, row[at + 1] = row[at + 1], least
    return row[-1]


if __name__ == "__main__":
    print(crunch(int(sys.argv[1])))
