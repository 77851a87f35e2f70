import pytest

from tests.ssl.support import TINY, pretrain


@pytest.fixture(scope="session")
def pretrained(specimens, tmp_path_factory):
    """The work folder of a finished three-epoch run, for each method."""
    return {method: pretrain(method, specimens, tmp_path_factory.mktemp(method)) for method in TINY}
