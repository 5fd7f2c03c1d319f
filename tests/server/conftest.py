import pytest
import pytest_asyncio
import pytest_lsp

from .editor import COMMAND, CONFIG, Editor


@pytest_lsp.fixture(config=CONFIG, scope="session")
async def editor(client: Editor):
    """One server for all the tests that need no special one."""
    await client.begin()
    yield
    await client.shutdown_session()


@pytest_asyncio.fixture(loop_scope="session")
async def launch():
    """Starts a server for this test alone."""
    clients = []

    async def start(abilities=None, root=None, **process_options):
        clients.append(client := Editor())
        await client.start_io(*COMMAND, **process_options)
        await client.begin(abilities, root)
        return client

    yield start
    for client in clients:
        if not client.stopped:
            await client.shutdown_session()
        await client.stop()


@pytest.fixture
def uri(tmp_path):
    return (tmp_path / "my train.py").as_uri()
