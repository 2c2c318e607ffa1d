// The section on what differs from the baseline.
const FIRST_CHANGES = 8;
const poolText = (pool) => (pool === null ? "no pool" : `the pool ${pool}`);
const NODE_CHANGES = {
  added: (change) => `is new, in ${poolText(change.after)}`,
  removed: (change) => `is gone from ${poolText(change.before)}`,
  moved: (change) => `has moved from ${poolText(change.before)} to ${poolText(change.after)}`,
};

// What a finding was, and what it is now.
function drawFindingChange(change) {
  const statuses = [change.was && make("small", "", `was ${change.was}, now `), statusBadge(change.status ?? "skipped")];
  const source = isFinding(change) ? "" : "The baseline said: ";
  return make("p", "", ...statuses, make("b", "", change.id), ` on ${placeOf(change)}. `, make("span", "quiet", source + change.message));
}

function drawDriverChange(alike) {
  const [{ before, after }] = alike;
  const names = alike.map((change) => change.node);
  return make("p", "", make("b", "", `${before} → ${after}`), ` on ${names.length > 1 ? `${count(names.length, "node")}: ` : ""}${listed(names, 12)}`);
}

function drawChanges(matches) {
  const { changes } = report;
  if (!changes) return [];
  const kept = (items) => items.filter((change) => matches(() => searchText(JSON.stringify(Object.values(change)))));
  function group(title, tone, items, draw, lines = items) {
    const heading = make("h3", "", title, make("small", "", ` ${whole(items.length)}`));
    return items.length && make("article", tone, heading, ...list(lines, FIRST_CHANGES, draw));
  }
  const drivers = kept(changes.drivers);
  const groups = present([
    group("New findings", worst(changes.new.map((change) => change.status)), kept(changes.new), drawFindingChange),
    group("Findings with another status", "", kept(changes.changed), drawFindingChange),
    group("Fixed", "pass", kept(changes.fixed), drawFindingChange),
    group("Not checked this time", "skipped", kept(changes.not_checked), drawFindingChange),
    group("GPUs", "", kept(changes.gpus), (change) => make("p", "", make("b", "", `${change.node}: `), change.message)),
    group("Drivers", "", drivers, drawDriverChange, [...Map.groupBy(drivers, (change) => `${change.before} ${change.after}`).values()]),
    group("Nodes", "", kept(changes.nodes), (change) => make("p", "", make("b", "", `${change.node} `), NODE_CHANGES[change.change](change))),
  ]);
  const baseline = note(`Compared with the report of ${utc(changes.baseline.time)}, whose status was ${changes.baseline.status}.`);
  const nothing = byId("filter").value.trim() ? "No change matches." : "Nothing has changed.";
  return [baseline, ...changes.notes.map((text) => labelled("Note", text)), ...(groups.length ? groups : [make("p", "", nothing)])];
}
