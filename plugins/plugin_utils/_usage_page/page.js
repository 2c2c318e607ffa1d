// The page of usage: the GPU-hours in all, over time, by holder and by pool.
const HELD = { busy: "held and working", idle: "held, not working" };
const NOT_HELD = { unallocated: "held by no pod", unknown: "not measured, or holder not named" };
// A team's report has only what its pods held.
const STATES = report.namespaces ? HELD : { ...HELD, ...NOT_HELD };
const ROWS_AT_ONCE = 50;
const percent = (part, total) => (total ? `${number((100 * part) / total, 0)}%` : "–");
const date = (text) => text.slice(0, 16).replace("T", " ");
const hours = (row, state) => row[`${state}_gpu_hours`];
const physical = (row) => Object.keys(STATES).reduce((sum, state) => sum + hours(row, state), 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const priced = "allocated_cost" in report.totals;

// More for a short window or a small team.
const DECIMALS = 1 + [100, 10, 1].filter((bound) => report.totals.physical_gpu_hours < bound).length;

function number(value, digits = DECIMALS) {
  if (value === null) return "–";
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function cost(row) {
  if (row.allocated_cost === null) return null;
  return row.allocated_cost + row.unallocated_cost + row.unknown_cost;
}

function stack(row, total, heading = "GPU-hours") {
  const parts = Object.keys(STATES).map((state) => {
    const part = make("i", state);
    part.style.flex = `0 0 ${total ? (100 * hours(row, state)) / total : 0}%`;
    return part;
  });
  const title = [heading, ...Object.keys(STATES).map((state) => `${state}: ${number(hours(row, state))}`)].join("\n");
  return Object.assign(make("div", "stack", ...parts), { title, role: "img" });
}

const textColumn = (title, key) => ({ title, kind: "text", value: (row) => row[key], draw: (row) => row[key] });
const numberColumn = (title, value, digits) => ({ title, kind: "", value, draw: (row) => number(value(row), digits) });

function priceColumn() {
  const prices = new Map(report.pools.map((row) => [row.pool, row.price]));
  const value = (row) => prices.get(row.pool) ?? null;
  // A price is not rounded to cents, so that the hours times the price give the cost.
  const draw = (row) => value(row)?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 6 }) ?? "–";
  return { title: "Price/GPU-hour", kind: "", value, draw };
}

function usageColumns(group, rows) {
  const most = largest(rows.map(physical));
  return [
    ...group.map((key) => textColumn(capital(key), key)),
    // Next to the names, where a phone shows them without scrolling.
    ...(priced ? [numberColumn("Cost", cost, 2)] : []),
    ...(priced && group.includes("pool") ? [priceColumn()] : []),
    { title: "Share", kind: "text bar", value: physical, draw: (row) => stack(row, most) },
    ...["allocated", ...Object.keys(STATES)].map((state) => numberColumn(capital(state), (row) => hours(row, state))),
    numberColumn("kWh", (row) => row.energy_kwh),
    ...(priced ? [numberColumn("Cost of idle", (row) => row.idle_cost, 2)] : []),
  ];
}

function drawTable(id, columns, rows) {
  byId(id).replaceChildren(rows.length ? sortableTable(columns, rows, ROWS_AT_ONCE) : note("None."));
}

function drawFiltered() {
  const matches = filterTest();
  const nameOf = (row) => report.group.map((key) => row[key]).join("/").toLowerCase();
  drawTable("rows", usageColumns(report.group, report.rows), report.rows.filter((row) => matches(() => nameOf(row))));
}

function drawFits() {
  const titles = { namespace: "Namespace", pod: "Pod", model: "Model", holds: "Holds", fits: "Would fit" };
  const columns = [
    ...Object.entries(titles).map(([key, title]) => textColumn(title, key)),
    numberColumn("Peak GiB", (row) => row.peak_memory_gib, 1),
    numberColumn("Peak load, GPUs", (row) => row.peak_load_gpus, 2),
    numberColumn("GPU-hours freed", (row) => row.freed_gpu_hours),
  ];
  drawTable("fits", columns, report.would_fit);
  const freed = report.would_fit.reduce((sum, row) => sum + row.freed_gpu_hours, 0);
  if (report.would_fit.length) byId("freed").textContent = `would free ${number(freed)} GPU-hours`;
}

function drawChart() {
  const { periods } = report;
  const top = 2 * Math.max(1, Math.ceil(largest(periods.map((period) => physical(period) / period.hours)) / 2 - 0.001));
  byId("scale").append(...[top, top / 2, 0].map((value) => make("span", "", number(value, 0))));
  const bar = (period) => stack(period, top * period.hours, `GPU-hours from ${date(period.start)}`);
  byId("periods").append(...periods.map(bar));
  const first = Date.parse(report.start) + report.not_covered_hours * 3600 * 1000;
  const last = Date.parse(report.end);
  const label = (moment) => make("span", "", date(new Date(moment).toISOString()));
  byId("dates").append(...[first, (first + last) / 2, last].map(label));
}

function headline() {
  const { totals, pools } = report;
  const all = number(totals.physical_gpu_hours, DECIMALS - 1);
  if (!priced || cost(totals) === null) {
    return `${percent(totals.busy_gpu_hours, totals.physical_gpu_hours)} of ${all} GPU-hours were busy`;
  }
  const billed = pools.filter((pool) => cost(pool) !== null);
  const billedHours = number(billed.reduce((sum, pool) => sum + physical(pool), 0), DECIMALS - 1);
  return `Cost: ${number(cost(totals), 2)} for ${billed.length < pools.length ? `${billedHours} of ${all}` : all} GPU-hours`;
}

function drawHeader() {
  const { totals } = report;
  const fleetHours = totals.physical_gpu_hours;
  const tile = (tone, name, value, remark) =>
    make("div", "", make("dt", tone, name), make("dd", "", value, make("small", "", remark)));
  const stateTile = ([state, meaning]) =>
    tile(`swatch ${state}`, capital(state), number(hours(totals, state)), `${percent(hours(totals, state), fleetHours)}, ${meaning}`);
  drawTitle(headline(), [
    report.only.length && `only ${report.only.join(", ")}`,
    `${date(report.start)} to ${date(report.end)} UTC`,
  ]);
  byId("warnings").append(...report.warnings.map((warning) => make("article", "warn", make("p", "", warning))));
  byId("totals").append(
    ...(priced ? [tile("", "Cost", number(cost(totals), 2), `${number(totals.idle_cost, 2)} of it idle`)] : []),
    ...Object.entries(STATES).map(stateTile),
    tile("", "Energy", number(totals.energy_kwh), "kWh"));
  byId("whole").append(stack(totals, fleetHours));
  byId("by").append(`By ${report.by} `, make("small", "", "GPU-hours"));
  byId("of-fleet").hidden = Boolean(report.namespaces);
  byId("by-pool").hidden = report.by === "pool";
  // The pools have the prices, so they are the lines of a bill.
  if (priced) byId("summary").after(byId("by-pool"));
  if (report.sampled_hours) {
    byId("precision").textContent = `${number(report.sampled_hours, 2)} hours are sampled every ${report.step_seconds} s.
      There, a job's start or end can be off by that long.`;
  }
}

drawHeader();
drawChart();
drawFiltered();
drawTable("pools", usageColumns(["pool"], report.pools), report.pools);
drawFits();
byId("filter").oninput = drawFiltered;
