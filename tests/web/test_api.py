import io
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import soundfile

from tests.helpers import DPTSEP, agreement, wait_until


def upload_file(client, content, name="mix.wav", **fields):
    return client.post("/v1/jobs", files={"file": (name, content)}, data=fields)


def wait_for_job(client, response):
    path = f"/v1/jobs/{response.json()['id']}"
    wait_until(lambda: client.get(path).json()["status"] in ("done", "failed"))
    return client.get(path).json()


def test_job_gives_the_tracks_of_the_separator(start_server, base, mix):
    client = start_server()
    job = wait_for_job(client, upload_file(client, mix.read_bytes(), "C:\\calls\\é mix.wav", speakers="2"))
    expected = base.separate(mix, speakers=2)
    assert (job["status"], job["progress"], job["name"]) == ("done", 1, "é mix.wav")
    assert [segment["speaker"] for segment in job["segments"]] == [
        f"s{s.speaker + 1}" for s in expected.segments
    ]
    for track, samples in zip(job["tracks"], expected.tracks, strict=True):
        assert agreement(soundfile.read(io.BytesIO(client.get(track["url"]).content))[0], samples) > 50

    path = f"/v1/jobs/{job['id']}"
    assert (
        client.patch(f"{path}/speakers", json={"s1": 'Ann "B"/C'}).json()["tracks"][0]["speaker"]
        == 'Ann "B"/C'
    )
    assert (
        client.get(job["tracks"][0]["url"])
        .headers["content-disposition"]
        .endswith("%C3%A9%20mix_Ann%20%22B%22_C.wav")
    )
    assert ' <NA> Ann_"B"/C <NA> ' in client.get(job["downloads"]["rttm"]).text
    assert '\tAnn "B"/C\n' in client.get(job["downloads"]["labels"]).text
    for names in ({"s2": 'Ann_"B"/C'}, {"s2": "a\nb"}, {"s2": " "}, {"s9": "Bob"}):
        assert client.patch(f"{path}/speakers", json=names).status_code == 422
    assert client.delete(path).status_code == 204 and client.get(path).status_code == 404
    assert not any(client.queue.directory.iterdir())


def test_bad_uploads_fail_alone_and_leave_no_files(start_server, mix):
    client = start_server(max_upload_bytes=100_000, max_hours=1 / 3600)
    assert (
        wait_for_job(client, upload_file(client, b"text" * 99))["error"]
        == "mix.wav: not audio in any known format"
    )
    assert "longer than the limit" in wait_for_job(client, upload_file(client, mix.read_bytes()))["error"]
    assert upload_file(client, bytes(100_001)).status_code == 413
    assert upload_file(client, b"", speakers="0").json()["detail"].startswith("speakers: ")
    assert client.post("/v1/jobs", data={"a": "b"}).status_code == 422

    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/v1/jobs", content=iter([part, bytes(100_001)]), headers=headers).status_code == 413
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: {headers['Content-Type']}\r\n"
        connection.sendall(f"{head}Content-Length: 9999\r\n\r\n".encode() + part)
        wait_until(lambda: len(client.queue.jobs) == 3)
    wait_until(lambda: len(client.queue.jobs) == 2)
    wait_until(lambda: not any(client.queue.directory.iterdir()))


def test_queue_and_finished_jobs_are_bounded(start_server):
    client, release = start_server(max_pending_jobs=3, max_finished_jobs=2), threading.Event()
    client.queue.process = lambda job: release.wait(60)
    with ThreadPoolExecutor(20) as pool:
        statuses = [r.status_code for r in pool.map(lambda _: upload_file(client, b"audio"), range(20))]
    assert sorted(statuses) == [202] * 3 + [503] * 17 and len(list(client.queue.directory.iterdir())) == 3
    release.set()
    wait_until(lambda: [job.status for job in list(client.queue.jobs.values())] == ["done"] * 2)
    wait_until(lambda: len(list(client.queue.directory.iterdir())) == 2)


def test_finished_jobs_expire(start_server):
    client = start_server(retention_seconds=-1)
    path = f"/v1/jobs/{upload_file(client, b'text').json()['id']}"
    wait_until(lambda: client.get(path).status_code == 404)


def test_cancellation_stops_a_running_job(start_server, mix):
    client, release, jobs = start_server(), threading.Event(), []
    process = client.queue.process
    client.queue.process = lambda job: (jobs.append(job), release.wait(60), process(job))
    running, queued = (upload_file(client, mix.read_bytes()).json()["id"] for _ in range(2))
    wait_until(lambda: jobs)
    assert [client.delete(f"/v1/jobs/{job_id}").status_code for job_id in (queued, running)] == [204, 204]
    release.set()
    wait_until(lambda: not any(client.queue.directory.iterdir()))
    assert len(jobs) == 1 and not jobs[0].speaker_labels


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "example.org"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused(start_server, headers, status):
    assert start_server().get("/docs", headers=headers).status_code == status


def test_token_is_required_if_there_is_one(start_server):
    client = start_server(token="secret")
    assert [client.get(path).status_code for path in ("/", "/?token=é", "/openapi.json")] == [401] * 3
    assert (
        "POST /v1/jobs"
        in client.get("/docs", headers={"Authorization": "Bearer secret", "Host": "a.lan"}).text
    )
    assert (
        client.get("/?token=secret", follow_redirects=True).status_code == client.get("/").status_code == 200
    )


def test_command_serves_and_cleans_up(tmp_path, monkeypatch, small):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen(
        [*DPTSEP, "serve", "--port", "0", "-m", small], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert (
                url.startswith("http://127.0.0.1:") and "Drop a recording" in httpx.get(url, timeout=60).text
            )
            assert len(list(tmp_path.glob("dptsep-serve-*"))) == 1
        finally:
            server.send_signal(signal.SIGTERM)
    assert not list(tmp_path.glob("dptsep-serve-*"))
