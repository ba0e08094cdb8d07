"""A crash in a sentence or two: the facts first, and then a cause where the evidence proves one.

Each module but `evidence`, `values` and `summary` holds a table of rules for one kind of crash. A rule
takes the evidence and gives a `Cause`, or None where its proof is lacking. `summary.RULES` puts the
tables in order, and the first rule that gives a cause wins.
"""
