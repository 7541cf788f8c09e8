import pytest


@pytest.mark.slow
def test_the_table_lowers_the_held_out_loss(run):
    rows = run("--steps", 80, "--rows", 20_000)
    assert rows["with the table"][0] < rows["without the table"][0] < 5
