"""A crash in a sentence or two: the facts first, and then a cause where the evidence proves one.

Each module but `evidence`, `values` and `summary` holds the rules for one kind of crash. A rule takes the
evidence and gives a `Cause`, or None where its proof is lacking. `summary.RULES` puts the rules in order,
and the first that gives a cause wins.
"""
