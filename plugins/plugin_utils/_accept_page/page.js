// The page of accept: the nodes that did not pass, the spread of speeds, and the ranking of GPUs.
const NOT_ACCEPTED = ["rejected", "unproven", "skipped"];
// How many are drawn at first. Each click draws more, so that 8,000 GPUs open at once.
const FIRST = { cards: 5, findings: 8, names: 12, groups: 4, outliers: 3, rows: 25 };
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const unitOf = (measure) => (measure === "arithmetic" ? "GFLOPS" : "GB/s");

function rateText(rate) {
  const digits = rate < 1000 ? 1 : 0;
  return rate.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

const drawNames = (names) => make("p", "", ...paged(make("span", ""), names, FIRST.names, (name) => make("span", "name", name)));

// `checks` share an id, a status and a remedy. Its command names the node of the first.
function drawFinding(checks, placeOf = () => null) {
  const [first] = checks;
  const line = (check) => {
    const place = placeOf(check);
    return make("p", "", badge(check.status), make("b", "", check.id), place && ` on ${place}`, `: ${check.message}`);
  };
  return make("div", "finding", ...list(checks, FIRST.findings, line), labelled("Remedy", first.remedy), labelled("Waived", first.waiver));
}

function readNodes() {
  const nodes = new Map(report.nodes.map((node) => [node.node, { ...node, findings: [], words: [node.node, node.pool] }]));
  for (const group of report.findings) {
    for (const [name, checks] of Map.groupBy(group, (check) => check.node)) nodes.get(name)?.findings.push(checks);
  }
  for (const gpu of report.gpus) nodes.get(gpu.node)?.words.push(gpu.group, gpu.serial, gpu.uuid);
  return [...nodes.values()].map((node) => ({ ...node, text: searchText(...node.words) }));
}

const nodes = readNodes();
const gpus = report.gpus.map((gpu, place) => ({ ...gpu, place, text: searchText(gpu.node, gpu.pool, gpu.group, gpu.serial, gpu.uuid) }));

// A node's message may quote one of its findings, or be a part of one.
function beyondFindings(message, checks) {
  if (checks.some((check) => check.message.includes(message))) return "";
  const quoted = checks.find((check) => message.startsWith(`${check.message}. `));
  return quoted ? message.slice(`${quoted.message}. `.length) : message;
}

// Nodes of which the same is said share a card.
function drawNodes(members) {
  const said = (node) => JSON.stringify([node.pool, node.message, node.findings.flat().map((check) => [check.id, check.message, check.remedy])]);
  return list([...Map.groupBy(members, said).values()], FIRST.cards, (alike) => {
    const [{ outcome, pool, message, findings }] = alike;
    const more = beyondFindings(message, findings.flat());
    const names = drawNames(alike.map((node) => node.node));
    names.append(make("small", "", pool === null ? " in no pool" : ` pool ${pool}`));
    return make("article", outcome, names, more && make("p", "", more), ...findings.map((checks) => drawFinding(checks)));
  });
}

// The findings on accepted nodes, on pools and on the fleet.
function drawOtherFindings() {
  const withCard = new Set(nodes.filter((node) => node.outcome !== "accepted").map((node) => node.node));
  const groups = report.findings.map((group) => group.filter((check) => !withCard.has(check.node))).filter((group) => group.length);
  fill("others", list(groups, FIRST.cards, (checks) => make("article", checks[0].status, drawFinding(checks, (check) => check.node ?? check.pool))));
}

function drawGap(gap) {
  const names = drawNames(gap.nodes);
  names.prepend(make("small", "", "On "));
  return make("article", "skipped", make("p", "", make("b", "", gap.what), `: ${gap.reason}`), names);
}

const hasVerdict = (spread) => Boolean(spread.peers || spread.earlier);

function drawHistogram(spread) {
  const { bins, low, high } = spread;
  const tallest = Math.max(...bins.map((bin) => bin.count));
  const edge = (position) => rateText(low + ((high - low) * position) / bins.length);
  const bar = (tone, number) => {
    const part = make("i", tone);
    part.style.height = `${(100 * number) / tallest}%`;
    return number && part;
  };
  const column = (bin, position) => Object.assign(
    make("div", "bin", bar("fail", bin.slow), bar(hasVerdict(spread) ? "usual" : "unjudged", bin.count - bin.slow)),
    { title: `${edge(position)} to ${edge(position + 1)}: ${count(bin.count, spread.unit)}` });
  const mark = (reference) => {
    const line = make("span", `mark ${reference}`);
    line.style.left = `${(100 * (spread[reference] - low)) / (high - low)}%`;
    return spread[reference] && line;
  };
  const ariaLabel = `Histogram from ${rateText(low)} to ${rateText(high)} ${unitOf(spread.measure)}`;
  return Object.assign(make("div", "bins", ...bins.map(column), mark("peers"), mark("earlier")), { role: "img", ariaLabel });
}

function drawSpread(spread) {
  const measured = spread.bins.reduce((sum, bin) => sum + bin.count, 0);
  const title = capital(report.measures[spread.measure]) + (spread.pool === null ? "" : `, pool ${spread.pool}`);
  const facts = `${count(measured, spread.unit)}, median ${rateText(spread.median)} ${unitOf(spread.measure)}`;
  const outlier = ({ name, rate, share }) => make("p", "outlier", make("b", "", name), make("span", "", `${rateText(rate)} · ${percent(share)}`));
  const remark = hasVerdict(spread) ? "None was found slow." : "No verdict: too few peers, and no earlier results.";
  return make("figure", "",
    make("figcaption", "", make("b", "", title), make("small", "", facts)),
    drawHistogram(spread),
    make("div", "axis quiet", make("span", "", rateText(spread.low)), make("span", "", rateText(spread.high))),
    ...(spread.outliers.length ? list(spread.outliers, FIRST.outliers, outlier) : [note(remark)]));
}

function drawGroup(group) {
  const heading = make("h3", "", group.name, make("small", "", ` ${count(group.gpus, "GPU")}`));
  return make("div", "group", heading, make("div", "charts", ...group.spreads.map(drawSpread)));
}

function drawRate(rating) {
  if (!rating) return make("td", "quiet", "–");
  const [rate, share, slow] = rating;
  const remark = share === null ? "no verdict" : `${slow ? "slow, " : ""}${percent(share)}`;
  return make("td", slow ? "slow" : "", rateText(rate), make("small", "", remark));
}

function drawRow(gpu) {
  const isRanked = gpu.score !== null;
  const identity = make("td", "text", make("b", "", `${gpu.node}, ${gpu.name}`), make("small", "", gpu.serial ? `serial ${gpu.serial}` : gpu.uuid));
  return make("tr", "",
    make("td", "quiet", isRanked ? whole(gpu.place + 1) : "–"),
    Object.assign(identity, { title: gpu.uuid }),
    make("td", "text", gpu.group, make("small", "", `pool ${gpu.pool}`)),
    make("td", "", badge(gpu.status)),
    make("td", "score", isRanked ? make("b", "", percent(gpu.score)) : "no verdict"),
    ...Object.keys(report.measures).map((measure) => drawRate(gpu.measures[measure])));
}

function drawRanking(rows) {
  if (!rows.length) return [note(gpus.length ? "No GPU matches." : "No GPU ran the load.")];
  const measures = Object.entries(report.measures).map(([measure, name]) => make("th", "", capital(name), make("small", "", unitOf(measure))));
  const head = make("tr", "", make("th", "", "Rank"), make("th", "text", "GPU"), make("th", "text", "Peers"), make("th", "", "Status"), make("th", "", "Score"), ...measures);
  const [body, ...more] = paged(make("tbody", ""), rows, FIRST.rows, drawRow);
  return [make("div", "table", make("table", "", make("thead", "", head), body)), ...more];
}

function drawFiltered() {
  const test = filterTest();
  const matches = (item) => test(() => item.text);
  for (const outcome of NOT_ACCEPTED) fill(outcome, drawNodes(nodes.filter((node) => node.outcome === outcome && matches(node))));
  fill("ranking", drawRanking(gpus.filter(matches)));
}

function drawHeader() {
  const total = (outcome) => nodes.filter((node) => node.outcome === outcome).length;
  document.querySelector("header").className = report.status;
  byId("subtitle").append(badge(report.status));
  drawTitle(`${whole(total("accepted"))} of ${count(nodes.length, "node")} accepted`, [utc(report.time)]);
  drawTotals({ ...Object.fromEntries(NOT_ACCEPTED.map((outcome) => [outcome, total(outcome)])), "GPUs under load": report.gpu_count });
}

drawHeader();
drawFiltered();
drawOtherFindings();
fill("gaps", list(report.gaps, FIRST.findings, drawGap));
fill("spreads", list(report.groups, FIRST.groups, drawGroup));
byId("filter").oninput = drawFiltered;
