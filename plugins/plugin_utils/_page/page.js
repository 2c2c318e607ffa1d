// The page of verify: the verdict, the findings, the map of devices, the table of nodes, and what was skipped.
const VERDICTS = { pass: "Verification passed", warn: "Passed, with warnings", unknown: "Could not be verified", fail: "Verification failed" };
// Colour is never the only sign.
const SIGNS = { pass: "✓", warn: "!", unknown: "?", fail: "✕", skipped: "–" };
const MARKS = { exact: "=", shared: "=", consistent: "≈", missing: "≠", wrong: "≠", unfollowed: "?", unknown: "?" };
const MARK_WORDS = { "=": "proven", "≈": "agrees with the pod's spec", "≠": "missing or wrong", "?": "not known" };
const NO_DEVICE = report.scope?.namespaces ? "No device here is known to be held by these namespaces." : "No device was read.";
// How many are drawn at first.
const FIRST = { groups: 20, findings: 20, pools: 12, cards: 24, rows: 25, names: 12 };
const STEPS_OF_KEYS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -Infinity, End: Infinity };

const sign = (status) => make("span", `sign ${status}`, SIGNS[status]);
const mark = (symbol) => make("span", "mark", symbol);
const nodeButton = (node) => button("plain name", () => showNode(node), node.name);
const placesOf = (own) => [...new Set(own.map(placeOf))];
const described = (element, text) => Object.assign(element, { title: text, ariaLabel: text });

// Tab stops at one of the container's buttons, and the arrow keys move among them.
function withArrowKeys(container, label) {
  const buttons = [...container.querySelectorAll("button")];
  const stopAt = (chosen) => buttons.forEach((other) => (other.tabIndex = other === chosen ? 0 : -1));
  stopAt(buttons[0]);
  container.onkeydown = (event) => {
    if (!(event.key in STEPS_OF_KEYS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const position = buttons.indexOf(event.target) + STEPS_OF_KEYS[event.key];
    const next = buttons[Math.min(Math.max(position, 0), buttons.length - 1)];
    stopAt(next);
    next.focus();
  };
  return Object.assign(container, { role: "toolbar", ariaLabel: label });
}

function podsText(device) {
  if (device.pods.length > 1) return count(device.pods.length, "pod");
  return device.pods[0]?.split("/").pop() ?? (hasUnknownHolder(device) ? "not known" : "no pod");
}

function drawDevice(device) {
  const bar = make("i", device.load === null ? "unmeasured" : "");
  bar.style.setProperty("--load", `${(device.load ?? 0) * 100}%`);
  const heading = device.profile ?? `GPU ${device.gpu}${device.load === null ? "" : ` · ${loadText(device)}`}`;
  const symbol = MARKS[device.attribution];
  const cell = button(`device ${device.status}`, () => showDevice(device),
    make("b", "", sign(device.status), heading),
    make("span", device.pods.length ? "pods" : "pods none", symbol && mark(symbol), podsText(device)),
    bar);
  cell.style.flexGrow = parseInt(device.profile ?? "1", 10) || 1;
  const status = [STATUS_WORDS[device.status], ...new Set(device.findings.map((check) => check.id))].join(", ");
  return described(cell, [`${deviceName(device)}: ${status}`, `Attribution: ${device.attribution}`, `Load: ${loadText(device)}`, ...device.pods].join("\n"));
}

function drawGpu(gpu) {
  if (!gpu.devices[0].profile) return make("div", "gpu", ...gpu.devices.map(drawDevice));
  return make("div", "gpu sliced", make("small", "", gpu.name), make("div", "", ...gpu.devices.map(drawDevice)));
}

function drawNode(node) {
  const devices = node.gpus.length ? withArrowKeys(make("div", "gpus", ...node.gpus.map(drawGpu)), `Devices of ${node.name}`) : note(NO_DEVICE);
  const causes = [...new Set(node.findings.filter((check) => !check.behind).map((check) => check.id))];
  const remark = causes.length ? make("small", "", listed(causes, 3)) : uncheckedNote(node);
  return make("div", "card node", make("p", "", badge(node.status), nodeButton(node), ...stateTags(node), remark), devices);
}

function drawSquare(node) {
  // A node whose other checks pass is not green while its GPUs went unchecked.
  const isUnchecked = node.status === "pass" && node.isUnchecked;
  const status = isUnchecked ? "skipped" : node.status;
  return described(button(`sign ${status}`, () => showNode(node), SIGNS[status]), `${node.name}: ${isUnchecked ? "GPU health not checked" : status}`);
}

function holdersText(devices) {
  const held = whole(devices.filter((device) => device.pods.length).length);
  const unknown = devices.filter(hasUnknownHolder).length;
  return unknown ? `${held} known to be held, ${whole(unknown)} not known` : `${held} held by pods`;
}

function drawPool(name, members, first) {
  const devices = members.flatMap((node) => node.devices);
  const totals = ` ${count(members.length, "node")}, ${count(devices.length, "device")}, ${holdersText(devices)}`;
  const squares = members.length > first && withArrowKeys(make("div", "overview", ...members.map(drawSquare)), "Nodes of the pool");
  const cards = paged(make("div", "nodes"), members, first, drawNode, FIRST.cards);
  return make("div", members.length > 1 ? "pool wide" : "pool", make("h3", "", name ?? "In no pool", make("small", "", totals)), squares, ...cards);
}

function drawPools(shown) {
  const pools = [...Map.groupBy(shown, (node) => node.pool)];
  // The pools of a large fleet share one page of cards.
  const each = shown.length > FIRST.cards ? Math.ceil(FIRST.cards / Math.min(pools.length, FIRST.pools)) : FIRST.cards;
  return paged(make("div", "pools"), pools, FIRST.pools, ([name, members]) => drawPool(name, members, each), FIRST.pools);
}

function drawState(node) {
  if (!node.state) return make("span", "quiet", "not known");
  return node.state.length ? make("span", "", ...stateTags(node)) : "in\u00a0service";
}

function drawNodeTable(shown) {
  const column = (title, textOf, kind = "text") => ({
    title,
    kind,
    value: (node) => textOf(node) ?? "",
    draw: (node) => textOf(node) || make("span", "quiet", "not known"),
  });
  return sortableTable([
    { title: "Node", kind: "text", value: (node) => node.name, draw: nodeButton },
    { title: "Status", kind: "text short", value: rank, draw: (node) => make("span", "", badge(node.status), uncheckedNote(node)) },
    { title: "State", kind: "text short", value: (node) => (node.state ? node.state.length : 0), draw: drawState },
    column("Pool", (node) => node.pool ?? "none", "text short"),
    column("Model", modelsText),
    column("Driver", (node) => node.driver, "text short"),
    column("Kernel", (node) => node.kernel),
    column("Layout", layoutText),
    column("Owners", ownersText),
  ], shown, FIRST.rows, "table stacked");
}

function drawFinding(group) {
  const [first] = group;
  const affected = [...new Set(present(group.map((check) => check.node)))];
  const place = affected.length > 1 ? `${count(affected.length, "node")}: ${listed(affected, 3)}` : (first.node ?? first.pool);
  const example = nodeNamed.get(first.node)?.devices.find((device) => device.chain?.broken === first.id && concerns(first, device, device.card));
  const line = (check) => make("p", "", group.length > 1 && make("b", "", `${placeOf(check)}: `), check.message);
  // A command has the name of its own node.
  const other = (check) => make("div", "", line(check), check.remedy !== first.remedy && labelled("Remedy", check.remedy));
  const rest = group.length > 1 && make("details", "", make("summary", "", `${whole(group.length - 1)} more`), ...list(group.slice(1), FIRST.findings, other));
  return make("article", `finding ${first.status}`,
    make("p", "", badge(first.status), make("b", "", first.id), place && ` on ${place}`),
    line(first),
    example && drawChain(example.chain),
    labelled("Remedy", first.remedy),
    labelled("Waived", first.waiver),
    rest);
}

function drawSkipped(id, own) {
  const elsewhere = [...Map.groupBy(worstFirst(own.filter((check) => check.status !== "skipped")), (check) => check.status)];
  const reason = ([message, alike]) => {
    const where = alike.some((check) => check.node || check.pool) ? ` on ${listed(placesOf(alike), FIRST.names)}` : "";
    return make("p", "", `Skipped${where}: ${message}`);
  };
  const reasons = [...Map.groupBy(own.filter((check) => check.status === "skipped"), (check) => check.message)];
  return make("li", "", make("b", "", id), ...list(reasons, 3, reason),
    elsewhere.length && note(`Also: ${elsewhere.map(([status, alike]) => `${status} on ${listed(placesOf(alike), 3)}`).join("; ")}`));
}

function drawSkips() {
  const skipped = [...Map.groupBy(checks, (check) => check.id)].filter(([, own]) => own.some((check) => check.status === "skipped"));
  fill("skipped", skipped.length ? [make("ul", "card", ...skipped.map(([id, own]) => drawSkipped(id, own)))] : []);
}

// Made at the first search, which most readers never start.
function textOfNode(node) {
  return (node.text ??= searchText(
    node.name, node.pool, node.driver, node.kernel, modelsText(node), ownersText(node), ...(node.state ?? []).map(stateText),
    ...node.findings.map((check) => check.id),
    ...node.gpus.flatMap((gpu) => [gpu.card?.serial, gpu.card?.uuid]),
    ...node.devices.flatMap((device) => [device.uuid, device.parent, device.profile, ...device.pods])));
}

// A serial finds the findings that name its GPU.
function textOfFinding(check) {
  const cards = present(nodeNamed.get(check.node)?.gpus.map((gpu) => gpu.card) ?? []);
  const named = cards.filter((card) => card.uuid && [check.device, ...check.also].includes(card.uuid));
  return (check.text ??= searchText(...Object.values(check), ...named.map((card) => card.serial)));
}

function drawFiltered() {
  const matches = filterTest();
  const groups = report.groups.map((group) => group.filter((check) => matches(() => textOfFinding(check)))).filter((group) => group.length);
  const shown = nodes.filter((node) => (isFinding(node) || !byId("problems").checked) && matches(() => textOfNode(node)));
  const noNode = () => [note(nodes.length ? "No node matches." : "No node was read.")];
  fill("findings", groups.length ? list(groups, FIRST.groups, drawFinding) : [note(report.groups.length ? "No finding matches." : "None.")]);
  fill("changes", drawChanges(matches));
  fill("pools", shown.length ? drawPools(shown) : noNode());
  fill("nodes", shown.length ? [drawNodeTable(shown)] : noNode());
}

function drawHeader() {
  const devices = nodes.flatMap((node) => node.devices);
  const held = devices.filter((device) => device.pods.length);
  const unchecked = devices.filter((device) => device.status === "skipped").length;
  const unknown = devices.filter(hasUnknownHolder).length;
  const tally = Object.entries(report.counts).filter(([, number]) => number).map(([status, number]) => `${whole(number)} ${status}`);
  const limits = ["pools", "nodes", "namespaces"].map((kind) => report.scope?.[kind] && `Only the ${kind} ${listed(report.scope[kind], 5)}`);
  const faulty = devices.filter(isFinding).length;
  document.querySelector("header").className = report.status;
  drawTitle(VERDICTS[report.status], [utc(report.time), ...limits, `Checks: ${tally.join(", ")}`]);
  drawTotals({
    nodes: nodes.length,
    devices: devices.length,
    [faulty === 1 ? "device with findings" : "devices with findings"]: faulty,
    ...(unchecked ? { "not checked": unchecked } : {}),
    ...(unknown ? { "holder unknown": unknown } : {}),
    [unknown ? "known to be held by pods" : "held by pods"]: held.length,
    "of those, proven": held.filter((device) => MARKS[device.attribution] === "=").length,
  });
}

function drawLegend() {
  const key = (symbol, words) => make("span", "key", symbol, words);
  byId("statuses").append(...["pass", "warn", "unknown", "fail", "skipped"].map((status) => key(sign(status), STATUS_WORDS[status])));
  byId("marks").append(...Object.entries(MARK_WORDS).map(([symbol, words]) => key(mark(symbol), words)));
}

drawHeader();
drawLegend();
drawFiltered();
drawSkips();
for (const link of document.querySelectorAll("nav a")) link.hidden = document.querySelector(link.hash).hidden;
byId("filters").oninput = drawFiltered;
