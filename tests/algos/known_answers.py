"""What every operation must give, in every interpreter: {name: [(arguments, answer), ...]}.

A list among the arguments is an array, and a tuple is a sequence of arrays or a plain tuple.
"""

import math

LOG2, PI = math.log(2), math.pi
ROWS = [[1, 2, 6], [-3, 0, 9]]

ARITHMETIC = {
    "abs": [(([-2, 0, 3],), [2, 0, 3])],
    "sign": [(([-2, 0, 3],), [-1, 0, 1])],
    "sqrt": [(([0, 0.25, 9],), [0, 0.5, 3])],
    "square": [(([-3, 0.5],), [9, 0.25])],
    "power": [(([4, 0.25], 1.5), [8, 0.125]), (([-2, 3], 3.0), [-8, 27])],
    "exp": [(([0, LOG2, -LOG2],), [1, 2, 0.5])],
    "log": [(([1, math.e, 0.5],), [0, 1, -LOG2])],
    "sin": [(([0, PI / 6, -PI / 2],), [0, 0.5, -1])],
    "cos": [(([0, PI / 3, PI],), [1, 0.5, -1])],
    "tanh": [(([0, LOG2, -50],), [0, 0.6, -1])],
    "round": [(([-1.6, 0.5, 1.5, 2.5],), [-2, 0, 2, 2])],
    "floor": [(([-1.2, 0.9, 2],), [-2, 0, 2])],
    "arctan2": [(([1, 1, -1], [1, -1, 0]), [PI / 4, 3 * PI / 4, -PI / 2])],
    "maximum": [(([1, 5], [3, 2]), [3, 5]), (([-1, 5], 0.0), [0, 5])],
    "minimum": [(([1, 5], [3, 2]), [1, 2]), (([-1, 5], 0.0), [-1, 0])],
    "clip": [(([-3, 0.5, 3], -1.0, 2.0), [-1, 0.5, 2]), (([0, 9], [1, 2], [3, 4]), [1, 4])],
    "where": [(([True, False], [1, 2], [3, 4]), [1, 4])],
    "sum": [((ROWS,), 15), ((ROWS, -1), [9, 6]), ((ROWS, 0), [-2, 2, 15])],
    "stack": [((([1, 2], [3, 4]),), [[1, 2], [3, 4]]), ((([1, 2], [3, 4]), -1), [[1, 3], [2, 4]])],
    "concatenate": [((([1], [2, 3]),), [1, 2, 3]), ((([[1]], [[2]]), -1), [[1, 2]])],
    "reshape": [((ROWS, (3, -1)), [[1, 2], [6, -3], [0, 9]])],
    "asarray": [(([1, 2],), [1, 2])],
    "relu": [(([-2, 0, 3],), [0, 0, 3])],
    "sigmoid": [(([0, math.log(3), -200],), [0.5, 0.75, 0])],
    "softplus": [(([0, math.log(3), 200, -200],), [LOG2, 2 * LOG2, 200, 0])],
    "erf": [(([0, 1, -9],), [0, 0.8427007929, -1])],
    "layer_norm": [(([[100, 300], [7, 7]],), [[-1, 1], [0, 0]])],
    "linear": [((ROWS, [[1], [0], [-1]], [10]), [[5], [-2]])],
}
LEARNING = {
    "mean": [((ROWS,), 2.5), ((ROWS, -1), [3, 2])],
    "max": [((ROWS,), 9), ((ROWS, 0), [1, 2, 9])],
    "cut": [(([1, 2, 3, 4], (2, 2), 0), [[1, 2], [3, 4]])],
    "lerp": [(([0, 10], [4, 2], 0.25), [1, 8])],
    "stop_gradient": [(([1, 2],), [1, 2])],
}


def arguments_for(xp, arguments):
    """The table's arguments as this interpreter's arrays. Booleans come from a comparison."""

    def converted(value):
        if isinstance(value, tuple) and isinstance(value[0], list):
            return [converted(item) for item in value]
        if not isinstance(value, list):
            return value
        if isinstance(value[0], bool):
            return xp.asarray([float(flag) for flag in value]) > 0.5
        return xp.asarray(value)

    return [converted(value) for value in arguments]
