"""The application: the API, the pages, and the lifetime of the jobs' files."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import jinja2
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from dptsep.web.api import router
from dptsep.web.guard import Guard
from dptsep.web.jobs import JobQueue
from dptsep.web.processing import JobProcessor

CLEANUP_INTERVAL_SECONDS = 30


def create_app(processor: JobProcessor, token: str | None = None) -> FastAPI:
    @asynccontextmanager
    async def manage_jobs(app: FastAPI) -> AsyncIterator[None]:
        with tempfile.TemporaryDirectory(prefix="dptsep-serve-") as directory:
            app.state.queue = queue = JobQueue(Path(directory), processor.limits, processor)
            cleanup = asyncio.create_task(_delete_expired_jobs(queue))
            try:
                yield
            finally:
                cleanup.cancel()
                queue.close()

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="dptsep", version=version("dptsep"), lifespan=manage_jobs, docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, token=token)
    app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("dptsep.web", "static"), ("dptsep.report", "static")]))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("dptsep.web"), autoescape=True)

    @app.get("/", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        template = templates.get_template("index.html")
        return HTMLResponse(template.render(can_transcribe=processor.can_transcribe, limits=processor.limits))

    @app.get("/docs", include_in_schema=False)
    async def get_api_page() -> HTMLResponse:
        return HTMLResponse(templates.get_template("api.html").render(spec=app.openapi()))

    return app


async def _delete_expired_jobs(queue: JobQueue) -> None:
    while True:
        await asyncio.sleep(CLEANUP_INTERVAL_SECONDS)
        queue.delete_expired()
