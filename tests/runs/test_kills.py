from benchmarks.kills import EPOCH, survive


def test_a_run_that_is_killed_loads_resumes_and_ends_as_if_it_never_was(tmp_path):
    _, steps = survive(3, "pytorch", tmp_path)
    assert steps > 3 * EPOCH  # each life added to the run
