"""`dptsep serve`"""

import secrets
import socket
from typing import Annotated
from urllib.parse import quote

from typer import Option

from dptsep.cli.common import AsrModel, Device, EmbeddingModel, Model, Precision, keep_few_kernels
from dptsep.errors import DptsepError, needs_extra
from dptsep.transcription import DEFAULT_ASR_MODEL


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token: Annotated[
        str | None,
        Option(envvar="DPTSEP_TOKEN", help="Clients must give it. Beyond loopback, random by default."),
    ] = None,
    max_upload_mb: Annotated[float, Option(min=0, help="The largest upload, in MiB.")] = 1024,
    max_hours: Annotated[float, Option(min=0, help="The longest recording.")] = 4,
    max_jobs: Annotated[int, Option(min=1, help="Being uploaded, queued or running at once.")] = 8,
    model: Model = "base",
    embedding_model: EmbeddingModel = None,
    asr_model: AsrModel = DEFAULT_ASR_MODEL,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Serve a page to drop recordings on, and an HTTP API."""
    from dptsep.separate.separator import Separator

    with needs_extra("serve"):
        import uvicorn

        from dptsep.web.app import create_app
        from dptsep.web.guard import is_loopback
        from dptsep.web.jobs import Limits
        from dptsep.web.processing import JobProcessor

    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise DptsepError(
            f"cannot listen on {host} port {port}: {str(error.strerror).split(' (')[0]}"
        ) from None
    with listener:
        token = token or (None if is_loopback(host) else secrets.token_urlsafe(24))
        keep_few_kernels()
        separator = Separator.from_pretrained(model, device, precision, embedding_model=embedding_model)
        limits = Limits(round(max_upload_mb * 2**20), max_hours, max_jobs)
        app = create_app(JobProcessor(separator, asr_model, limits), token)
        address, query = f"[{host}]" if ":" in host else host, f"?token={quote(token)}" if token else ""
        print(f"http://{address}:{listener.getsockname()[1]}/{query}", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)).run([listener])
