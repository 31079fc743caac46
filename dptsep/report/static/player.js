// A timeline of who spoke when, which plays all tracks together. The server's page and reports share it.

const SPEAKER_COLORS = ["#2f6fd0", "#d9730d", "#23916a", "#b5479f", "#7d62d6", "#a38a12", "#d14545", "#1f93ad"];
const SEEK_STEP_SECONDS = 5;
const MAX_DRIFT_SECONDS = 0.1;

/** Strings among `children` become text, never markup. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function formatClock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = value => String(Math.floor(value)).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}

class Player {
  /**
   * `recording` has `duration`, `tracks` ({speaker, url}), `segments` ({start, end, speaker}), and optionally
   * `transcript` ({start, end, speaker, text}). `renameSpeaker(oldName, newName)` resolves to whether it may.
   */
  constructor(recording, renameSpeaker = async () => true) {
    this.duration = recording.duration;
    this.renameSpeaker = renameSpeaker;
    this.lanes = recording.tracks.map((track, index) => this.createLane(track, index, recording.segments));
    this.lines = (recording.transcript ?? []).map(segment => this.createLine(segment));
    this.clockAudio = this.lanes[0].audio;

    this.playButton = createElement("button", { type: "button", className: "play", onclick: () => this.togglePlayback() });
    this.clock = createElement("span", { className: "clock" });
    this.slider = createElement("input", { type: "range", min: 0, max: this.duration, step: "any", ariaLabel: "Position" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.slider.onkeydown = event => this.handleKey(event);
    this.element = createElement(
      "div",
      { className: "player" },
      createElement("div", { className: "lane" }, createElement("div", { className: "controls" }, this.playButton, this.clock), this.slider),
      ...this.lanes.map(lane => lane.element),
      createElement("div", { className: "transcript", hidden: !this.lines.length }, ...this.lines.map(line => line.element)),
    );
    for (const type of ["timeupdate", "play", "pause"]) this.clockAudio.addEventListener(type, () => this.update());
    this.update();
  }

  createLane({ speaker, url }, index, segments) {
    const lane = { name: speaker, color: SPEAKER_COLORS[index % SPEAKER_COLORS.length], nameElements: [] };
    lane.audio = createElement("audio", { src: url, preload: "metadata" });
    const createToggle = text => {
      const button = createElement("button", { type: "button", ariaPressed: "false" }, text);
      button.onclick = () => {
        button.ariaPressed = String(button.ariaPressed !== "true");
        this.updateMuting();
      };
      return button;
    };
    [lane.solo, lane.mute] = ["Solo", "Mute"].map(createToggle);
    const nameInput = createElement("input", { value: speaker, maxLength: 64, ariaLabel: `Name of speaker ${index + 1}` });
    nameInput.onchange = () => this.rename(lane, nameInput);

    const timeline = createElement("div", { className: "timeline" });
    for (const { start, end } of segments.filter(segment => segment.speaker === speaker)) {
      const bar = timeline.appendChild(document.createElement("span"));
      Object.assign(bar.style, { left: `${(100 * start) / this.duration}%`, width: `${(100 * (end - start)) / this.duration}%` });
    }
    timeline.onclick = event => {
      const { left, width } = timeline.getBoundingClientRect();
      this.seek(((event.clientX - left) / width) * this.duration);
    };
    const controls = createElement("div", { className: "controls" }, nameInput, lane.solo, lane.mute);
    lane.element = createElement("div", { className: "lane", role: "group", ariaLabel: speaker }, controls, timeline, lane.audio);
    lane.element.style.setProperty("--color", lane.color);
    return lane;
  }

  createLine({ start, end, speaker, text }) {
    const lane = this.lanes.find(candidate => candidate.name === speaker);
    const name = createElement("b", {}, speaker);
    lane.nameElements.push(name);
    const parts = [createElement("time", {}, formatClock(start)), name, createElement("span", { dir: "auto" }, text)];
    const element = createElement("button", { type: "button", onclick: () => this.seek(start) }, ...parts);
    element.style.setProperty("--color", lane.color);
    return { start, end, element };
  }

  async rename(lane, input) {
    const name = input.value.trim();
    if (name && (await this.renameSpeaker(lane.name, name))) lane.name = name;
    input.value = lane.element.ariaLabel = lane.name;
    for (const element of lane.nameElements) element.textContent = lane.name;
  }

  togglePlayback() {
    const { paused, ended, currentTime } = this.clockAudio;
    this.seek(ended ? 0 : currentTime);
    for (const { audio } of this.lanes) paused ? audio.play().catch(() => this.update()) : audio.pause();
  }

  seek(seconds) {
    for (const { audio } of this.lanes) audio.currentTime = Math.min(Math.max(seconds, 0), this.duration);
    this.update();
  }

  handleKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) this.seek(this.clockAudio.currentTime + direction * SEEK_STEP_SECONDS);
    else if (event.key === " ") this.togglePlayback();
    else return;
    event.preventDefault();
  }

  updateMuting() {
    const isPressed = button => button.ariaPressed === "true";
    const hasSolo = this.lanes.some(lane => isPressed(lane.solo));
    for (const lane of this.lanes) {
      lane.audio.muted = hasSolo ? !isPressed(lane.solo) : isPressed(lane.mute);
      lane.element.classList.toggle("muted", lane.audio.muted);
    }
  }

  update() {
    const { currentTime, paused } = this.clockAudio;
    for (const { audio } of this.lanes) {
      if (!audio.seeking && Math.abs(audio.currentTime - currentTime) > MAX_DRIFT_SECONDS) audio.currentTime = currentTime;
    }
    this.playButton.textContent = paused ? "Play" : "Pause";
    this.slider.value = currentTime;
    this.slider.ariaValueText = this.clock.textContent = `${formatClock(currentTime)} / ${formatClock(this.duration)}`;
    this.element.style.setProperty("--position", `${(100 * currentTime) / (this.duration || 1)}%`);
    for (const { start, end, element } of this.lines) element.classList.toggle("current", start <= currentTime && currentTime < end);
  }
}
