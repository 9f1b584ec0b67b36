import pytest

from tests.elastic.cluster import TrainingCluster


@pytest.fixture
async def cluster():
    async with TrainingCluster() as cluster:
        yield cluster
