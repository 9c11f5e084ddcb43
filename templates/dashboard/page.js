// The live page of `pulsesmith monitor`. It polls api/state, and posts threshold changes.

const POLL_INTERVAL_MS = 500;
const CLASS_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#6b6b00"];
const REJECTED_COLOR = "#8a94a3";
const SCORE_TICKS = [-3000, -1000, -300, -100, -30, -10, -3, -1, 0, 1, 3, 10, 30, 100, 300, 1000, 3000];
const MIN_INT32 = -(2 ** 31);
const THRESHOLD_LABELS = {
  threshold: "Trigger (codes)",
  release: "Release (codes)",
  hold_off: "Hold-off (samples)",
  dead_time: "Dead time (samples)",
  cut: "Cut (score)",
  smallest_charge: "Smallest charge (codes)",
};

const form = document.getElementById("thresholds");
const message = document.getElementById("message");
const classTiles = [];
const plottedData = new Map();

const formatCount = (value) => value.toLocaleString("en-US");
const formatNumber = (value) =>
  value.toLocaleString("en-US", value < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
// Plotly interprets tags and entities in names.
const escapeName = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const getColor = (label, names) =>
  label === names.length - 1 ? REJECTED_COLOR : CLASS_COLORS[label % CLASS_COLORS.length];

function fillTile(tile, value, details) {
  tile.querySelector("output").textContent = value;
  tile.querySelector("p").textContent = details;
}

function showState(state) {
  const element = document.getElementById("state");
  element.textContent = element.dataset.state = state;
}

function showTiles({ report, label_names: names }) {
  const { alarm } = report;
  document.getElementById("source").textContent = `${report.url} · ${report.board} · model ${report.model_hash}`;
  document.title = `${alarm.state === "active" ? "ALARM · " : ""}pulsesmith monitor`;
  showState(report.state);
  const alarmTile = document.getElementById("alarm");
  alarmTile.dataset.state = alarm.state;
  fillTile(
    alarmTile,
    alarm.state === "active" ? "ALARM" : alarm.state,
    `${formatCount(alarm.observed_count)} ${report.signal_class} in the window, ` +
      `${formatNumber(alarm.expected_count)} expected · alarms so far: ${alarm.alarm_count}`,
  );
  fillTile(
    document.getElementById("time"),
    `${formatNumber(report.live_time_s)} s`,
    `of ${formatNumber(report.real_time_s)} s · ${formatCount(report.counts[names.at(-1)])} rejected · ` +
      `${formatCount(report.dropped_events)} dropped · resets: ${report.resets}`,
  );
  names.slice(0, -1).forEach((name, label) => {
    if (!classTiles[label]) {
      classTiles[label] = document.getElementById("class-tile").content.firstElementChild.cloneNode(true);
      classTiles[label].querySelector("h2").textContent = name;
      classTiles[label].style.borderColor = getColor(label, names);
      alarmTile.before(classTiles[label]);
    }
    const details = `${formatCount(report.counts[name])} events · mean ${formatNumber(report.mean_rates_hz[name])} Hz`;
    fillTile(classTiles[label], `${formatNumber(report.rates_hz[name])} Hz`, details);
  });
}

function showThresholds(thresholds) {
  for (const [name, text] of Object.entries(THRESHOLD_LABELS).filter(([name]) => name in thresholds)) {
    if (!form.elements[name]) {
      const label = Object.assign(document.createElement("label"), { textContent: text });
      const isOptional = name === "smallest_charge";
      const properties = { type: "number", name, required: !isOptional, placeholder: isOptional ? "none" : "" };
      label.append(Object.assign(document.createElement("input"), properties));
      form.querySelector("button").before(label);
    }
    const input = form.elements[name];
    if (!input.classList.contains("edited")) input.value = thresholds[name] === MIN_INT32 ? "" : thresholds[name];
  }
}

// A constant `uirevision` preserves the user's zoom across updates.
function drawPlot(id, traces, xaxis, yaxis, shapes = []) {
  const key = JSON.stringify([traces, xaxis, yaxis, shapes]);
  if (plottedData.get(id) === key) return;
  plottedData.set(id, key);
  const styleAxis = ({ title, ...axis }) => ({
    title: { text: title, standoff: 6 },
    ticks: "outside",
    showline: true,
    mirror: true,
    zeroline: false,
    automargin: true,
    exponentformat: "power",
    ...axis,
  });
  const layout = {
    uirevision: id,
    margin: { l: 60, r: 15, t: 24, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", bgcolor: "transparent" },
    xaxis: styleAxis(xaxis),
    yaxis: styleAxis(yaxis),
    shapes,
  };
  const modeBarButtons = [["toImage", "zoom2d", "pan2d", "autoScale2d"]];
  Plotly.react(id, traces, layout, { responsive: true, displaylogo: false, modeBarButtons });
}

function buildLine(label, names, x, y, style = {}) {
  const line = { color: getColor(label, names), width: 1.5, ...style };
  return { type: "scatter", mode: "lines", name: escapeName(names[label]), showlegend: true, x, y, line };
}

function drawHistograms({ histograms, label_names: names }) {
  if (!histograms) {
    for (const id of ["psd", "spectra"]) drawPlot(id, [], { title: "No accepted events yet" }, {});
    return;
  }
  const energyTitle = `${histograms.energy_unit === "keVee" ? "Energy" : "Charge"} (${histograms.energy_unit})`;
  const heatMap = {
    type: "heatmap",
    x: histograms.psd_energy_edges,
    // The score axis is linear near the cut, and logarithmic far from it.
    y: histograms.psd_score_edges.map(Math.asinh),
    z: histograms.psd_counts.map((row) => row.map((count) => (count ? Math.log10(count) : null))),
    customdata: histograms.psd_counts,
    hovertemplate: "%{x:.4~s}: %{customdata} events<extra></extra>",
    hoverongaps: false,
    colorscale: "Viridis",
    colorbar: {
      title: { text: "Events" },
      thickness: 12,
      tickvals: [0, 1, 2, 3, 4, 5, 6, 7, 8],
      ticktext: ["1", "10", "100", "1k", "10k", "100k", "1M", "10M", "100M"],
    },
  };
  const scoreAxis = {
    title: histograms.has_log_odds ? `Log-odds (1 = score ${histograms.score_unit})` : "Score",
    tickvals: SCORE_TICKS.map(Math.asinh),
    ticktext: SCORE_TICKS.map((tick) => formatNumber(histograms.has_log_odds ? tick : tick * histograms.score_unit)),
  };
  const cutLine = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 0, y1: 0, line: { color: "#c62222", dash: "dash" } };
  const energyAxis = { title: energyTitle, type: heatMap.x[0] > 0 ? "log" : "linear", exponentformat: "SI" };
  drawPlot("psd", [heatMap], energyAxis, scoreAxis, names.length === 3 ? [cutLine] : []);
  const spectra = histograms.spectra.map((counts, label) =>
    buildLine(label, names, histograms.spectrum_energies, counts, { shape: "hvh" }),
  );
  drawPlot("spectra", spectra, { title: energyTitle, exponentformat: "SI" }, { title: "Events per bin", type: "log" });
}

function drawRates({ history, label_names: names }) {
  const times = history.map(([time]) => time);
  const traces = names.slice(0, -1).map((_, label) => ({
    ...buildLine(label, names, times, history.map(([, rates]) => rates[label])),
    mode: "lines+markers",
    marker: { size: 3 },
  }));
  const alarmBands = [];
  history.forEach(([time, , isActive], index) => {
    if (isActive && !history[index - 1]?.[2]) {
      const style = { fillcolor: "#c62222", opacity: 0.15, line: { width: 0 } };
      alarmBands.push({ type: "rect", yref: "paper", x0: times[index - 1] ?? time, y0: 0, y1: 1, ...style });
    }
    if (isActive) alarmBands.at(-1).x1 = time;
  });
  const rateAxis = { title: "Rate (Hz)", rangemode: "tozero", exponentformat: "SI" };
  drawPlot("rates", traces, { title: "Time (s)" }, rateAxis, alarmBands);
}

function drawPulses({ pulses, pulse_step: step, label_names: names }) {
  const traces = pulses.map(({ label, codes }, index) => ({
    ...buildLine(label, names, codes.map((_, sample) => sample * step), codes, { width: 1 }),
    legendgroup: String(label),
    legendrank: label,
    showlegend: index === pulses.findIndex((pulse) => pulse.label === label),
  }));
  drawPlot("pulses", traces, { title: "Sample" }, { title: "ADC code", exponentformat: "none" });
}

async function postJson(path, values) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(values) });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

async function pollState() {
  await updatePage().finally(() => setTimeout(pollState, POLL_INTERVAL_MS));
}

async function updatePage() {
  let snapshot;
  try {
    const response = await fetch("api/state");
    if (!response.ok) return;
    snapshot = await response.json();
  } catch {
    showState("monitor has ended");
    return;
  }
  showTiles(snapshot);
  showThresholds(snapshot.report.thresholds);
  if (!document.hidden) for (const draw of [drawHistograms, drawRates, drawPulses]) draw(snapshot);
}

form.addEventListener("input", (event) => event.target.classList.add("edited"));
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const inputs = [...form.querySelectorAll(".edited")];
  const values = inputs.map((input) => [input.name, input.value === "" ? MIN_INT32 : input.valueAsNumber]);
  try {
    await postJson("api/thresholds", Object.fromEntries(values));
    for (const input of inputs) input.classList.remove("edited");
    message.textContent = "Applied. The alarm learns its background again.";
  } catch (error) {
    message.textContent = error.message;
  }
});
document.getElementById("clear").addEventListener("click", () => {
  postJson("api/clear", {}).catch((error) => (message.textContent = error.message));
});
pollState();
