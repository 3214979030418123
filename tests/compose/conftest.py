import pytest
from compose.marked import ADDED, IN_PIECES, SPECIAL, Marked


@pytest.fixture(params=[SPECIAL, ADDED, IN_PIECES], ids=lambda marked: marked.kind)
def marked(request) -> Marked:
    """Each way in which a vocabulary can hold the markers."""
    return request.param
