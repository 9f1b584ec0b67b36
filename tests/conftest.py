import hypothesis
import pytest

from simulator import virtual_time
from testing.rig import Rig

hypothesis.settings.register_profile("default", deadline=None, derandomize=True, database=None)
hypothesis.settings.register_profile("long", deadline=None, max_examples=5000)
hypothesis.settings.load_profile("default")


@pytest.fixture
def anyio_backend():
    """Async tests run in virtual time. A module that does real I/O overrides this."""
    return "asyncio", {"loop_factory": virtual_time.new_loop}


@pytest.fixture
async def rig():
    async with Rig() as rig:
        yield rig
