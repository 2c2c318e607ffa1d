// The report as nodes, their GPUs and those GPUs' devices, each with its status and findings. It draws nothing.
const SEVERITY = ["skipped", "pass", "warn", "unknown", "fail"];
const LINKS = { processes: "NVML sees", kubelet: "The kubelet gave it to", exporter: "The exporter names", prometheus: "Prometheus names" };
const rank = (item) => SEVERITY.indexOf(item.status);
const worst = (statuses) => SEVERITY[Math.max(...statuses.map((status) => SEVERITY.indexOf(status)))];
const worstFirst = (items) => items.toSorted((a, b) => rank(b) - rank(a));
const isFinding = (item) => rank(item) > SEVERITY.indexOf("pass");
const isFaulty = (card) => ["warn", "fail"].includes(card?.status);
const areaOf = (check) => check.id.split(".")[0];

function records({ columns, rows }) {
  return rows.map((row) => {
    const record = {};
    columns.forEach((column, position) => (record[column] = row[position]));
    return record;
  });
}

function byNode(items) {
  const groups = Map.groupBy(items, (item) => item.node);
  return (name) => groups.get(name) ?? [];
}

// Whether any source told of the health of the node's GPUs. Their number, model and history do not.
function hasHealth(checks) {
  const isOfHealth = (check) => areaOf(check) === "gpu" && !report.not_of_health.includes(check.id);
  return checks.some((check) => isOfHealth(check) && check.status !== "skipped" && !check.behind);
}

// A fault of the hardware or the driver that names no device may be that of any.
function concernsUnnamed(check, device) {
  if (check.behind) return false;
  if (check.id === "gpu.count") return device.isUnlisted;
  if (check.id === "gpu.responds") return !device.uuid && !device.parent;
  return ["gpu", "driver"].includes(areaOf(check)) || check.id === "node.conditions";
}

const isOfLink = (check) => areaOf(check) === "attribution" && check.id.split(".")[1] in LINKS;
const hasUnknownHolder = (device) => device.attribution === "unknown" && !device.pods.length;

function concerns(check, device, card) {
  const isNamed = [check.device, ...check.also].some((name) => name && [device.uuid, device.parent, card?.uuid].includes(name));
  // Such a finding may name a whole GPU for one of its slices, so the device's own chain decides.
  if (isOfLink(check)) return device.chain?.broken === check.id && (isNamed || !check.device);
  return check.device ? isNamed : concernsUnnamed(check, device);
}

// The attribution checks that may be about this device, since nothing tells who holds or uses it.
function doubtsOf(device, node) {
  if (!hasUnknownHolder(device) || device.chain || device.isUnlisted) return [];
  const unnamedUse = node.checks.find((check) => check.id === "attribution.unnamed");
  return unnamedUse ? [unnamedUse] : node.findings.filter((check) => isOfLink(check) && !check.behind);
}

// A doubt takes the green away. It never makes a device red, since the fault may be another device's.
function withDoubts(status, doubts) {
  if (!doubts.length) return status;
  const doubt = worst(doubts.map((check) => (check.status === "fail" ? "unknown" : check.status)));
  return status === "pass" ? doubt : worst([status, doubt]);
}

// The inventory keeps a bad GPU at `fail` where a quarantine has made its findings warnings.
function statusOfHardware(device, card, node) {
  if (device.isUnlisted || isFaulty(card)) return card.status;
  return node.hasHealth && card?.status !== "unknown" ? "pass" : "skipped";
}

// The exporter cannot name the pods that another allocator serves, so `shared` proves nothing of the metrics there.
function attributionOf(device, node) {
  const hasAllocator = device.attribution === "shared" && node.checks.some((check) => check.id === "attribution.allocator");
  return hasAllocator ? "unfollowed" : device.attribution;
}

// Stands for a GPU that has no device in the report, as one that only the PCI bus shows.
function unlistedDevice(card) {
  return { isUnlisted: true, uuid: card.uuid, gpu: String(card.index ?? "?"), pods: [], attribution: "unknown", load: null };
}

function readGpus(node, cards, devices) {
  const cardOf = (device) => {
    const uuid = device.parent ?? device.uuid;
    return cards.find((card) => (uuid ? card.uuid === uuid : String(card.index) === device.gpu));
  };
  // A report of release 0.1.0 has no cards.
  const groups = Map.groupBy(devices, (device) => cardOf(device) ?? device.gpu);
  // A team's report has only the team's devices. Of the other GPUs, only the faulty ones are drawn.
  const isDrawn = (card) => !report.scope?.namespaces || isFaulty(card);
  for (const card of cards) if (!groups.has(card) && isDrawn(card)) groups.set(card, [unlistedDevice(card)]);
  return [...groups].map(([key, own]) => {
    const gpu = { card: typeof key === "string" ? null : key, name: `GPU ${own[0].gpu}`, devices: own };
    for (const device of own) {
      const findings = node.findings.filter((check) => concerns(check, device, gpu.card));
      const known = worst([statusOfHardware(device, gpu.card, node), ...findings.map((check) => check.status)]);
      const doubts = doubtsOf(device, node);
      Object.assign(device, { findings: [...findings, ...doubts], status: withDoubts(known, doubts), lacksHealth: known === "skipped" });
      Object.assign(device, { attribution: attributionOf(device, node), card: gpu.card, host: node });
    }
    return gpu;
  });
}

function readNodes() {
  const cardsOf = byNode(records(report.gpus));
  const devicesOf = byNode(records(report.devices));
  const rows = new Map(report.nodes.map((row) => [row.node, row]));
  const checksByNode = Map.groupBy(checks.filter((check) => check.node), (check) => check.node);
  const read = [...checksByNode].map(([name, own]) => {
    // A report of release 0.1.0 has no rows.
    const row = rows.get(name) ?? { pool: own[0].pool, status: worst(own.map((check) => check.status)), models: {}, owners: {} };
    const node = { ...row, name, checks: own, findings: worstFirst(own.filter(isFinding)), hasHealth: hasHealth(own) };
    node.gpus = readGpus(node, cardsOf(name), devicesOf(name));
    node.devices = node.gpus.flatMap((gpu) => gpu.devices);
    node.isUnchecked = node.devices.some((device) => device.lacksHealth);
    return node;
  });
  return read.sort((a, b) => rank(b) - rank(a) || byName(a.name, b.name));
}

const checks = [...report.findings, ...records(report.other_checks)];
const nodes = readNodes();
const nodeNamed = new Map(nodes.map((node) => [node.name, node]));
