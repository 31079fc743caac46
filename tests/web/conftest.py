import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from dptsep.web.app import create_app
from dptsep.web.jobs import Limits
from dptsep.web.processing import JobProcessor
from tests.helpers import wait_until


@pytest.fixture
def start_server(base):
    """Starts a server on loopback, and returns a client that has the server's `queue`."""
    with ExitStack() as stack:

        def start(token=None, asr_model="", **limits):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            app = create_app(JobProcessor(base, asr_model, Limits(**limits)), token)
            server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            wait_until(lambda: server.started)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            client = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
            client.queue = app.state.queue
            return client

        yield start
