"""The few operations that every model and controller is reduced to before it is bounded."""

INPUT = 0
SUM = 1
"""A weighted sum and a constant."""
LAYER = 2
"""The same for a unit of a network, whose many terms would make interval arithmetic useless."""
PRODUCT = 3
WHERE = 4
"""The second operand where the first is positive, and the third elsewhere."""

# Functions of one operand. The first five have kinks or jumps, and the rest are smooth.
CLIP = 5
ABS = 6
FLOOR = 7
ROUND = 8
TURNS = 9
"""x - arctan2(sin x, cos x): the whole turns in an angle, in radians."""
SQUARE = 10
RECIPROCAL = 11
POWER = 12
"""To a constant exponent that is no whole number."""
EXP = 13
LOG = 14
SIN = 15
COS = 16
TANH = 17
ARCTAN = 18
SOFTPLUS = 19
ERF = 20

STEADY = 21
"""The slope of a staircase: zero on a set where it stays on one step, and else undefined."""

PARTIAL = (RECIPROCAL, POWER, LOG, STEADY)
"""These are undefined for some operands."""
