"""Summarises the result rows of behaviour.py as Markdown tables, with 95% confidence intervals."""

import math
from collections import Counter

from behaviour_scoring import CORRECT, FAILURES
from behaviour_tasks import KINDS

SESSION = "Session"
CONTROL = "new list"
Z_95 = 1.959964


def compute_wilson_interval(success_count, trial_count):
    """Return the bounds of Wilson's score interval for a proportion."""
    centre = success_count + Z_95**2 / 2
    radius = Z_95 * math.sqrt(success_count * (trial_count - success_count) / trial_count + Z_95**2 / 4)
    return max(0, centre - radius) / (trial_count + Z_95**2), (centre + radius) / (trial_count + Z_95**2)


def compute_paired_interval(gain_count, loss_count, pair_count):
    """Return the bounds of Bonett and Price's adjusted Wald interval for a difference of paired proportions."""
    gain, loss = (gain_count + 1) / (pair_count + 2), (loss_count + 1) / (pair_count + 2)
    radius = Z_95 * math.sqrt((gain + loss - (gain - loss) ** 2) / (pair_count + 2))
    return max(-1, gain - loss - radius), min(1, gain - loss + radius)


def pair_rows(rows, kind):
    """Return the `SESSION` and `CONTROL` rows of each entry for which both clients ran the task of this `kind`."""
    rows_by_key = {(row["entry"], row["client"]): row for row in rows if row["kind"] == kind}
    return [
        (row, rows_by_key[entry_id, CONTROL])
        for (entry_id, client_name), row in rows_by_key.items()
        if client_name == SESSION and (entry_id, CONTROL) in rows_by_key
    ]


def format_report(rows):
    """Return a table of correct replies, and a table of failures and costs."""
    scores = [["Change", "Tasks", SESSION, CONTROL, "Gained", "Lost", "Difference, points"]]
    details = [["Change", "Client", *FAILURES, "requests", "prompt tokens"]]
    for kind in KINDS:
        if pairs := pair_rows(rows, kind):
            scores.append([kind, *_summarise_pairs(pairs)])
            details += [[kind, *_summarise_client(client_rows)] for client_rows in zip(*pairs, strict=True)]
    return f"{_format_table(scores)}\n\n{_format_table(details)}"


def _summarise_pairs(pairs):
    counts = Counter((session["outcome"] == CORRECT, control["outcome"] == CORRECT) for session, control in pairs)
    both_count, gain_count, loss_count = counts[True, True], counts[True, False], counts[False, True]
    low, high = compute_paired_interval(gain_count, loss_count, len(pairs))
    return [
        len(pairs),
        _format_proportion(both_count + gain_count, len(pairs)),
        _format_proportion(both_count + loss_count, len(pairs)),
        gain_count,
        loss_count,
        f"{100 * (gain_count - loss_count) / len(pairs):+.0f} ({100 * low:+.0f} to {100 * high:+.0f})",
    ]


def _summarise_client(rows):
    outcomes = Counter(row["outcome"] for row in rows)
    return [
        rows[0]["client"],
        *(outcomes[failure] for failure in FAILURES),
        sum(row["requests"] for row in rows),
        f"{sum(row['prompt_tokens'] for row in rows):,}",
    ]


def _format_proportion(success_count, trial_count):
    low, high = compute_wilson_interval(success_count, trial_count)
    return f"{success_count} ({100 * low:.0f} to {high:.0%})"


def _format_table(table):
    header, *body = table
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *body])
