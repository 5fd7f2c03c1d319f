from contextlib import AsyncExitStack, asynccontextmanager

import pytest
import pytest_asyncio

from .editor import COMMAND, Editor


@asynccontextmanager
async def connected(abilities=None, root=None, **process_options):
    client = Editor()
    await client.start_io(*COMMAND, **process_options)
    await client.begin(abilities, root)
    yield client
    if not client.stopped:
        await client.shutdown_session()
    await client.stop()


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def editor():
    """One server for all the tests that need no special one.

    It must not outlast them: beside the thread that waits for it, `check` cannot fork its workers.
    """
    async with connected() as client:
        yield client


@pytest_asyncio.fixture(loop_scope="session")
async def launch():
    """Starts a server for this test alone."""
    async with AsyncExitStack() as stack:
        yield lambda *args, **options: stack.enter_async_context(connected(*args, **options))


@pytest.fixture
def uri(tmp_path):
    return (tmp_path / "my train.py").as_uri()
