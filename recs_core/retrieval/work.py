"""The units in which the work of a request is counted.

One unit is a multiply-add on numbers that lie side by side, which a processor does several at a
time. The others say how many of those a slower kind of step is worth.
"""

SCATTERED = 6.0
"""Reading or writing one number at a place that the last step does not predict."""
SORTING = 100.0
"""Putting one candidate into its place in a list, and giving it its id."""
CALL = 15_000.0
"""Going from Python into compiled code and back."""
