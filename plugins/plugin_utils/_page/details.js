// The dialogs of a device and of a node, and the words that the rest of the page shares with them.
const STATUS_WORDS = { pass: "pass", warn: "warn", unknown: "unknown", fail: "fail", skipped: "not checked" };
const ATTRIBUTIONS = {
  exact: "The kubelet and the metrics name the same pod.",
  shared: "The kubelet and the metrics name the same pods, which share this device.",
  consistent: "The metrics name a pod that asks for a GPU on this node. The kubelet was not read, so this is not proven.",
  idle: "No pod holds this device.",
  missing: "The metrics do not name a pod that holds this device.",
  wrong: "A pod is named for this device, or runs on it, and does not hold it.",
  unfollowed: "Another allocator shares out GPUs on this node, and the metrics cannot name its pods.",
  unknown: "It could not be told whether the metrics name the right pods.",
};
const STATES = { not_ready: "not Ready", maintenance: "in maintenance" };
const PARTS = { driver: "driver", plugin: "plugin", mig: "MIG", exporter: "exporter" };
const TESTS = { accept: "Acceptance test", upgrade: "Test after an upgrade" };
const STEPS = { reset: "Repair: GPU reset", reboot: "Repair: node rebooted", replace: "Repair: machine replaced", service: "Sent to service" };
const inUnit = (unit) => (value) => `${whole(Math.round(value))} ${unit}`;
const percent = (share) => `${Math.round(share * 100)}%`;
const yesOrNo = (value) => (value ? "yes" : "no");
const lanes = (width) => `x${width}`;
// A title, a format, and whether to say so where the source lacks it.
const INVENTORY = {
  model: ["Model", String, true],
  serial: ["Serial", String, true],
  uuid: ["UUID", String, true],
  part_number: ["Part number", String],
  vbios: ["VBIOS", String],
  pci_bus_id: ["PCI address", String],
  driver: ["Driver", String],
  memory_mib: ["Memory", inUnit("MiB")],
  power_limit_w: ["Power limit", inUnit("W")],
  max_sm_clock_mhz: ["Top SM clock", inUnit("MHz")],
  max_memory_clock_mhz: ["Top memory clock", inUnit("MHz")],
  ecc_mode: ["ECC", String],
};
const READINGS = {
  temperature_c: ["Temperature", inUnit("°C"), true],
  power_w: ["Power", inUnit("W"), true],
  utilisation: ["Utilisation", percent],
  memory_used_mib: ["Memory used", inUnit("MiB")],
  sm_clock_mhz: ["SM clock", inUnit("MHz")],
  uncorrected_errors: ["Uncorrectable ECC errors", whole, true],
  remap_failed: ["Row remapping failed", yesOrNo, true],
  remap_pending: ["Row remapping pending", yesOrNo],
  retired_pages: ["Retired pages", whole],
  xid: ["Last XID", (code) => String(code || "none")],
  active_nvlinks: ["NVLinks up", whole],
  pcie_width: ["PCIe width", lanes],
  pcie_max_width: ["PCIe width, at most", lanes],
  pcie_replays: ["PCIe replays", whole],
};

const placeOf = (check) => check.node ?? (check.pool ? `pool ${check.pool}` : "the fleet");
const deviceName = (device) => `GPU ${device.gpu}${device.profile ? ` · ${device.profile}` : ""}`;
const loadText = (device) => (device.load === null ? "not reported" : percent(device.load));
const statusBadge = (status) => make("span", `badge ${status}`, STATUS_WORDS[status]);
const stateText = (state) => STATES[state] ?? state;
const stateTags = (node) => (node.state ?? []).map((state) => make("span", "tag", stateText(state)));
const uncheckedNote = (node) => node.isUnchecked && make("small", "", "GPU health not checked");
const modelsText = (node) => Object.entries(node.models).map(([model, number]) => `${number} × ${model}`).join(", ");

function layoutText(node) {
  const names = { whole: "whole", empty: "MIG with no instance" };
  const parts = Object.entries(node.layout ?? {}).map(([name, number]) => `${number} × ${names[name] ?? name}`);
  return present([...parts, parts.length && node.replicas > 1 && `time-sliced × ${node.replicas}`]).join(", ");
}

function ownersText(node) {
  const owned = Map.groupBy(Object.keys(PARTS).filter((part) => node.owners[part]), (part) => node.owners[part]);
  return [...owned].map(([owner, parts]) => `${owner}: ${parts.map((part) => PARTS[part]).join(", ")}`).join("; ");
}

function drawChain(chain) {
  const names = Object.keys(LINKS);
  const breakAt = names.indexOf(chain.broken.split(".")[1]);
  return make("div", "chain", ...names.flatMap((name, position) => {
    const tone = position === breakAt ? "fail" : position > breakAt || chain[name] === null ? "skipped" : "pass";
    const joint = position > 0 && make("span", `joint ${tone}`, position === breakAt ? "✕" : "→");
    const pods = chain[name] === null ? "not read" : chain[name].join(", ") || (position ? "no pod" : "no process");
    return [joint, make("div", `link ${tone}`, make("small", "", LINKS[name]), pods)];
  }));
}

function drawCheck(check) {
  return make("div", "check",
    make("p", "", badge(check.status), make("b", "", `${check.id} `), check.message),
    check.behind && note(`This follows from ${check.behind}. Fix that first.`),
    labelled("Remedy", check.remedy),
    labelled("Waived", check.waiver));
}

const drawFacts = (pairs) => make("dl", "facts", ...pairs.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));

function drawValues(fields, values) {
  return drawFacts(Object.entries(fields).flatMap(([key, [title, format, isExpected]]) => {
    if (values[key] !== null && values[key] !== undefined) return [[title, format(values[key])]];
    return isExpected ? [[title, "not reported"]] : [];
  }));
}

const part = (title, remark, ...content) => make("section", "", make("h3", "", title, remark && make("small", "", ` ${remark}`)), ...content);

function drawSkippedIn(area, node) {
  const skipped = node.checks.filter((check) => areaOf(check) === area && check.status === "skipped");
  return skipped.length && note(`Skipped on this node: ${[...new Set(skipped.map((check) => check.id))].join(", ")}.`);
}

function drawDeviceFindings(device) {
  const { host, findings } = device;
  const nothing = {
    pass: "None.",
    skipped: "None, but no source reported this GPU's health, so it was not checked.",
    unknown: "The node has this GPU, and it could not be read.",
  };
  return part("Findings", null,
    ...findings.map(drawCheck),
    !findings.length && note(nothing[device.status] ?? "The node's findings say what is wrong with this GPU."),
    drawSkippedIn("gpu", host));
}

function drawPods(device) {
  const facts = [["Held by", device.pods.join(", ") || (hasUnknownHolder(device) ? "not known" : "no pod")], ["Load", loadText(device)]];
  const attribution = make("p", "", make("b", "", `Attribution: ${device.attribution}. `), ATTRIBUTIONS[device.attribution]);
  return part("Pods", null, drawFacts(facts), attribution,
    device.chain && drawChain(device.chain),
    device.pods.length && drawSkippedIn("attribution", device.host));
}

function drawReadings(device, uuid) {
  const row = report.readings.find((entry) => entry.node === device.host.name && entry.uuid === uuid);
  if (!row) return part("Readings", null, note("This report has none for this GPU."));
  return part("Readings", `${device.profile ? "of the whole GPU, " : ""}from ${row.source}`, drawValues(READINGS, row.values));
}

function drawInventory(device, uuid) {
  const fields = device.profile ? { slice: ["MIG UUID", String], ...INVENTORY } : INVENTORY;
  return part("Inventory", null, drawValues(fields, { ...device.card, uuid, slice: device.uuid }));
}

function drawEvent(event) {
  // The outcome of a quarantine or a repair is the GPU's, and would read as their own.
  const what = event.kind in TESTS ? `${TESTS[event.kind]}: ${event.outcome}` : (STEPS[event.step] ?? "Quarantined");
  return make("li", "", make("b", "", what), ` on ${event.node}, ${utc(event.time)}`, ...event.findings.map(note));
}

function drawHistory(uuid) {
  if (!report.history) return part("History", null, note("The history was not read."));
  const past = report.history.find((entry) => entry.uuid === uuid);
  if (!past) return part("History", null, note("No acceptance test, quarantine or repair is recorded for this GPU."));
  return part("History", "newest first", make("ul", "", ...past.events.map(drawEvent)), past.earlier && note(`Not in this report: ${count(past.earlier, "earlier event")}.`));
}

function show(title, ...content) {
  byId("detail-title").textContent = title;
  byId("detail-body").replaceChildren(...present(content));
  byId("detail").showModal();
  byId("detail").scrollTop = 0;
  byId("close").focus();
}

function showDevice(device) {
  const { host } = device;
  const uuid = device.card?.uuid ?? device.parent ?? device.uuid;
  const others = host.findings.filter((check) => !check.behind && !device.findings.includes(check)).length;
  const toNode = button("plain to-node", () => showNode(host), others ? `The node has ${count(others, "other finding")}` : "Show the node");
  show(`${host.name}, ${deviceName(device)}`,
    make("p", "", statusBadge(device.status), ...stateTags(host), toNode),
    drawDeviceFindings(device), drawPods(device), drawReadings(device, uuid), drawInventory(device, uuid), drawHistory(uuid));
}

function drawCard(gpu) {
  const { card } = gpu;
  const [device] = worstFirst(gpu.devices);
  const facts = card ? [card.model, card.serial && `serial ${card.serial}`, card.vbios && `VBIOS ${card.vbios}`, card.pci_bus_id] : [];
  return make("p", "", statusBadge(device.status), button("plain name", () => showDevice(device), gpu.name), " ", present(facts).join(", "));
}

function showNode(node) {
  const facts = { Pool: node.pool, GPUs: modelsText(node), Driver: node.driver, Kernel: node.kernel, Layout: layoutText(node), Owners: ownersText(node) };
  const group = (title, own) => own.length && part(title, null, ...own.map(drawCheck));
  const withStatus = (status) => node.checks.filter((check) => check.status === status);
  show(node.name,
    make("p", "", badge(node.status), ...stateTags(node), uncheckedNote(node)),
    drawFacts(Object.entries(facts).map(([name, value]) => [name, value || "not known"])),
    group("Findings", node.findings),
    node.gpus.length && part("GPUs", null, ...node.gpus.map(drawCard)),
    group("Skipped", withStatus("skipped")),
    group("Passed", withStatus("pass")));
}
