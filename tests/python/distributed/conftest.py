import pytest


def pytest_collect_file():
    pytest.importorskip("torch")


@pytest.fixture
def new_ranks(tmp_path):
    """Makes a group for a test that will break it."""
    from support.ranks import Ranks

    groups = []

    def make(size, **options):
        groups.append(Ranks(size, tmp_path / f"store-{len(groups)}", **options))
        return groups[-1]

    yield make
    for group in groups:
        group.close()


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """`run(ranks, function, *arguments)`, on three processes that last until a case fails."""
    from support.ranks import Ranks

    kept = []

    def run(*arguments):
        if not kept:
            kept.append(Ranks(3, tmp_path_factory.mktemp("ranks") / "store"))
        try:
            return kept[0].run(*arguments)
        except BaseException:
            kept.pop().close()
            raise

    yield run
    for ranks in kept:
        ranks.close()
