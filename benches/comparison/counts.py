"""Samples of faults.csv, and the rule by which two tools' counts agree."""

import csv
from pathlib import Path

COUNTERS = ["trials", "masked", "unsafe", "top1_changed", "non_finite"]


def spaced_rows(path: Path, count: int) -> list[dict[str, str]]:
    """Up to `count` evenly spaced rows, so that each tensor keeps its share."""
    with path.open(newline="") as file:
        rows = sum(1 for _ in file) - 1
        wanted = {(2 * at + 1) * rows // (2 * count) for at in range(count)}
        file.seek(0)
        return [row for at, row in enumerate(csv.DictReader(file)) if at in wanted]


def write_rows(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def disagreements(ours: list[dict[str, int]], theirs: list[dict[str, int]], screened: bool) -> list[str]:
    """The counts on which two tools differ by more than `--verify` allows.

    Some room is needed, since overflow and the last bit of a score depend on the order of summation.
    """

    def total(counts: list[dict[str, int]], counter: str) -> int:
        return sum(row[counter] for row in counts)

    wrong = []
    for counter, share in [("trials", 0.0), ("unsafe", 0.01), ("top1_changed", 0.05), ("non_finite", 0.05)]:
        difference = sum(abs(our[counter] - their[counter]) for our, their in zip(ours, theirs, strict=True))
        if difference > 2 + share * total(theirs, "unsafe"):
            wrong.append(f"{counter} differs in {difference} trials")
    masked = abs(total(ours, "masked") - total(theirs, "masked"))
    # A screened run does not know which of its harmless trials are Masked.
    if not screened and masked > 0.1 * total(theirs, "trials"):
        wrong.append(f"masked differs by {masked} trials")
    return wrong
