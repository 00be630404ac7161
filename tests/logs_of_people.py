"""Small logs of the Prisoner's Dilemma, with known chances of cooperating."""

import csv
from random import Random

import mindmeet


def subject_rows(subject, chance, lengths=(3, 5), first_match=1, **columns):
    """Return a subject's rows, with a match of each length."""
    draw = Random(f"{subject} {columns}")
    return [
        {
            "subject": subject,
            "match": match,
            "round": number,
            "action": "C" if draw.random() < chance else "D",
            "other_action": draw.choice("CD"),
            **columns,
        }
        for match, length in enumerate(lengths, first_match)
        for number in range(1, length + 1)
    ]


def two_conditions(count=8, **columns):
    return [
        row
        for condition, chance in (("low", 0.15), ("high", 0.8))
        for number in range(count)
        for row in subject_rows(f"Person-{condition}{number}", chance, (2, 3 + number), condition=condition, **columns)
    ]


def imported(folder, rows, **options):
    log = folder.with_suffix(".csv")
    with log.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return mindmeet.import_log(log, folder, game="prisoners-dilemma", **options)
