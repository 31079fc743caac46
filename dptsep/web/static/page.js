// Uploads a recording, follows its job, and shows the result. The URL's fragment holds the job's id.

const POLL_MILLISECONDS = 500;
const DOWNLOAD_TITLES = { rttm: "RTTM", labels: "Audacity labels", srt: "SRT", vtt: "VTT", json: "JSON", txt: "Text" };

const form = document.querySelector("#upload");
const [section, heading, pending, messages, playerContainer, downloads] =
  ["job", "name", "pending", "messages", "player", "downloads"].map(id => document.getElementById(id));

let controller = new AbortController(); // of the job that is shown

async function callApi(path, options = {}) {
  const response = await fetch(`/v1/jobs${path}`, { signal: controller.signal, ...options });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.detail?.[0]?.msg ?? body.detail ?? response.statusText);
  return body;
}

function showMessages(lines) {
  messages.replaceChildren(...lines.map(line => createElement("p", {}, line)));
}

function showProgress(text, fraction) {
  pending.querySelector("span").textContent = text;
  if (fraction) pending.querySelector("progress").value = fraction;
  else pending.querySelector("progress").removeAttribute("value");
}

function showDownloads(job) {
  const links = [
    ...job.tracks.map(track => [`${track.speaker}.wav`, track.url]),
    ...Object.entries(job.downloads).map(([format, url]) => [DOWNLOAD_TITLES[format], url]),
  ];
  downloads.replaceChildren(...links.map(([title, href]) => createElement("a", { href, download: "" }, title)));
}

function showResult(job) {
  async function renameSpeaker(oldName, newName) {
    try {
      const options = { method: "PATCH", headers: { "Content-Type": "application/json" } };
      showDownloads(await callApi(`/${job.id}/speakers`, { ...options, body: JSON.stringify({ [oldName]: newName }) }));
      showMessages(job.warnings);
      return true;
    } catch (error) {
      showMessages([error.message]);
      return false;
    }
  }
  showMessages(job.warnings);
  playerContainer.replaceChildren(new Player(job, renameSpeaker).element);
  showDownloads(job);
}

/** Replaces what is shown with the job whose id `getJobId` resolves to. */
async function followJob(name, getJobId) {
  controller.abort();
  const { signal } = (controller = new AbortController());
  for (const element of [messages, playerContainer, downloads]) element.replaceChildren();
  heading.textContent = name;
  section.hidden = pending.hidden = false;
  try {
    const id = await getJobId();
    history.replaceState(null, "", `#${id}`);
    let job;
    while (["queued", "running"].includes((job = await callApi(`/${id}`, { signal })).status)) {
      showProgress(job.status === "queued" ? "Waiting" : `${Math.round(100 * job.progress)}%`, job.progress);
      await new Promise(resolve => setTimeout(resolve, POLL_MILLISECONDS));
    }
    heading.textContent = job.name;
    if (job.error) throw new Error(job.error);
    showResult(job);
  } catch (error) {
    if (signal.aborted) return;
    showMessages([error.message]);
  }
  pending.hidden = true;
}

function uploadFile(file) {
  if (!file || !form.reportValidity()) return;
  const body = new FormData(form);
  body.set("file", file);
  form.elements.file.value = "";
  history.replaceState(null, "", "/");
  followJob(file.name, async () => {
    if (file.size > Number(form.dataset.maxBytes)) throw new Error("This file is larger than the server's limit.");
    showProgress("Uploading");
    return (await callApi("", { method: "POST", body })).id;
  });
}

pending.querySelector("button").addEventListener("click", () => {
  controller.abort();
  if (location.hash) fetch(`/v1/jobs/${encodeURIComponent(location.hash.slice(1))}`, { method: "DELETE" });
  history.replaceState(null, "", "/");
  section.hidden = true;
});
form.addEventListener("submit", event => event.preventDefault());
form.elements.file.addEventListener("change", event => uploadFile(event.target.files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, event => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") uploadFile(event.dataTransfer.files[0]);
  });
}
if (location.hash) followJob("", () => encodeURIComponent(location.hash.slice(1)));
