// Finds hosts, traces paths through the embedded tables, and points out findings.

const $ = id => document.getElementById(id);
const NO_ROUTE = 255;

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text ?? '';
  return element;
}

function tell(sentence, header, rows = []) {
  $('details').replaceChildren();
  add($('details'), 'p', sentence);
  const table = add($('details'), 'table');
  for (const cells of rows.length ? [header, ...rows] : []) {
    const row = add(table, 'tr');
    for (const cell of cells) add(row, cells === header ? 'th' : 'td', cell);
  }
}

function point(chosen, routes = []) {
  Object.assign(view, { chosen, routes });
  const opened = new Set(chosen.map(node => node.fold));
  if (data.layout.folded && opened.size <= 6) for (const fold of folds) fold.closed = !opened.has(fold);
  draw();
}

const farEnd = end => end.host ? end.host.name : `${end.to.name} port ${end.port}`;

function choose(node) {
  view.chosen = [node];
  view.routes = [...node.ports.values()].filter(end => end.to).map(end => [node, end.to]);
  const rows = [...node.ports].sort((a, b) => a[0] - b[0]).map(([port, end]) => [port, farEnd(end), end.rate, end.load]);
  tell(`${node.name}: GUID ${node.guid}, LID ${node.lid}`, ['Port', 'Leads to', 'Rate', 'Host pairs out'], rows);
}

// An exact name, GUID or LID first; then names that start with the text, then those that hold it.
function matches(nodes, text) {
  const wanted = text.trim().toLowerCase();
  const rank = ({ name, guid, lid }) => {
    const own = name.toLowerCase();
    const exact = own === wanted || guid === wanted || `${lid}` === wanted;
    return exact ? 0 : own.startsWith(wanted + ' ') ? 1 : own.startsWith(wanted) ? 2 : own.includes(wanted) ? 3 : 4;
  };
  const ranked = wanted ? nodes.map(node => [rank(node), node]).filter(([rank]) => rank < 4) : [];
  return ranked.sort((a, b) => a[0] - b[0] || (a[1].name > b[1].name) - (a[1].name < b[1].name)).map(([, node]) => node);
}

async function portsTowards(host) {
  const chunk = Math.floor(host.id / data.chunk), size = Math.min(data.chunk, hosts.length - chunk * data.chunk);
  const packed = Uint8Array.from(atob(data.tables[chunk]), letter => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  const rows = new Uint8Array(await new Response(stream).arrayBuffer());
  return new Map(switches.map((node, id) => [node, rows[id * size + host.id % data.chunk]]));
}

async function trace(source, target) {
  const ports = await portsTowards(target), path = [], rows = [];
  let node = source.at, input = source.port, outcome;
  while (!outcome) {
    const port = ports.get(node), end = node.ports.get(port), again = path.includes(node);
    path.push(node);
    if (again) outcome = `a forwarding loop at ${node.name}`;
    else rows.push([node.name, input, port === NO_ROUTE ? 'no route' : port, end ? farEnd(end) : '', end?.load]);
    if (end?.to) [node, input] = [end.to, end.port];
    else outcome ??= end?.host === target ? `delivered through ${plural(path.length, 'switch')}` : `lost at ${node.name}`;
  }
  point(path, [path]);
  tell(`${source.name} → ${target.name}: ${outcome}.`, ['Switch', 'In', 'Out', 'Leads to', 'Host pairs'], rows);
}

async function search() {
  const texts = [$('from').value, $('to').value].filter(text => text.trim());
  const found = texts.map(text => matches(hosts, text));
  const missing = texts.find((_, i) => !found[i].length);
  const [node] = texts.length === 1 && missing ? matches(switches, missing) : [];
  if (node) {
    point([node]);
    choose(node);
    draw();
  } else if (missing) {
    point([]);
    tell(`No host matches “${missing}”.`);
  } else if (found.length === 2 && data.tables) {
    await trace(found[0][0], found[1][0]);
  } else {
    const listed = found.flatMap(list => list.slice(0, 16));
    point(listed.map(host => host.at));
    const rows = listed.map(host => [host.name, host.at.name, host.port, host.lid, host.guid]);
    tell(texts.length ? `${plural(found.flat().length, 'adapter')} found.` : '', ['Host', 'Switch', 'Port', 'LID', 'GUID'], rows);
  }
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const id of ['from', 'to']) $(id).value = address.get(id) ?? '';
  if (address.size) search();
}

$('search').onsubmit = event => {
  event.preventDefault();
  history.replaceState(null, '', '#' + new URLSearchParams({ from: $('from').value, to: $('to').value }));
  search();
};
for (const id of ['from', 'to']) {
  $(id).oninput = () => {
    $('names').replaceChildren();
    for (const host of matches(hosts, $(id).value).slice(0, 12)) add($('names'), 'option', host.name);
  };
}
for (const [id, closed] of [['fold', true], ['unfold', false]]) {
  $(id).hidden = !folds.length;
  $(id).onclick = () => {
    for (const fold of folds) fold.closed = closed;
    draw();
  };
}
$('closer').onclick = () => zoom(0.6);
$('further').onclick = () => zoom(1 / 0.6);
$('reset').onclick = () => {
  $('from').value = $('to').value = '';
  for (const fold of folds) fold.closed = data.layout.folded;
  view.box = null;
  search();
};
for (const item of document.querySelectorAll('li[data-at]')) {
  const nodes = item.dataset.at.split(' ').map(id => switches[id]);
  for (const node of nodes) node.severity = Math.max(node.severity ?? -1, SEVERITIES.indexOf(item.className));
  if (item.className === 'loop') view.loops.push(nodes);
  item.onclick = () => {
    point(nodes);
    tell(item.textContent);
    $('search').scrollIntoView({ behavior: 'smooth' });
  };
}
if (maxLoad) {
  $('scale').style.background = `linear-gradient(to right, ${RAMP.map(part => `rgb(${part})`)})`;
  $('scale').after(fullLoad);
}
addEventListener('hashchange', followAddress);
draw();
followAddress();
