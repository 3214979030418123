from __future__ import annotations

import pytest
from hosts.kit import ExLlama


@pytest.fixture(params=[2, 3], ids=["exllamav2", "exllamav3"])
def host(request, smollm_dir) -> ExLlama:
    return ExLlama(request.param, smollm_dir)


@pytest.fixture
def v2(smollm_dir) -> ExLlama:
    return ExLlama(2, smollm_dir)


@pytest.fixture
def v3(smollm_dir) -> ExLlama:
    return ExLlama(3, smollm_dir)
