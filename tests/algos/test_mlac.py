import numpy as np

from slc.algos.mlac import action_loss, steepness
from tests.algos.steps import array


def test_the_action_loss_is_half_the_quadratic_form(xp):
    choice, target = xp.asarray([[1, 2], [0, 0]]), xp.asarray([[0, 1], [0, 3]])
    curvature = xp.asarray([[[2, 1], [1, 4]], [[9, 0], [0, 2]]])
    assert array(action_loss(choice, target, curvature, xp)) == 0.5 * (8 + 18) / 2


def test_steepness_sums_the_sizes_of_all_paths(xp):
    def objective(first, second):
        size = steepness([first, second], xp)
        return size, size

    (slope, _), size = xp.gradient(objective, [xp.asarray([[1, -2]]), xp.asarray([[-3], [4]])])
    assert array(size) == 1 * 3 + 2 * 4
    np.testing.assert_array_equal(array(slope), [[3, -4]])
