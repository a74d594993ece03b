// Finds hosts and switches, and points out paths, findings, links and jobs.

const $ = id => document.getElementById(id);
// The rows of an answer. Its sentence counts them all.
const LISTED = 200;

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text ?? '';
  return element;
}

function onAction(element, act) {
  element.tabIndex = 0;
  element.onclick = act;
  element.onkeydown = event => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    act();
  };
}

// A row with an `act` can be chosen.
function tell(sentence, header, rows = []) {
  $('details').replaceChildren();
  $('details').hidden = !sentence;
  add($('details'), sentence.includes('\n') ? 'pre' : 'p', sentence + (rows.length > LISTED ? ` The first ${LISTED}:` : ''));
  const table = add($('details'), 'table');
  for (const cells of rows.length ? [header, ...rows.slice(0, LISTED)] : []) {
    const row = add(table, 'tr');
    for (const cell of cells) add(row, cells === header ? 'th' : 'td', cell);
    if (cells.act) onAction(row, cells.act);
  }
  if (sentence) $('stage').scrollIntoView({ block: 'nearest' });
}

function point(chosen, routes = [], hot = []) {
  Object.assign(view, { chosen, routes, hot });
  const opened = new Set(chosen.map(node => node.fold));
  if (data.layout.folded && opened.size <= 6) for (const fold of folds) fold.closed = !opened.has(fold);
  lookAt(chosen);
}

const farEnd = end => end.host ? end.host.name : `${end.to.name} port ${end.port}`;
const acting = (cells, act) => Object.assign(cells, { act });

function choose(node) {
  Object.assign(view, { chosen: [node], hot: [], routes: [...node.ports.values()].filter(end => end.to).map(end => [node, end.to]) });
  const rows = [...node.ports].sort((a, b) => a[0] - b[0]).map(([port, end]) => [port, farEnd(end), end.rate, end.load]);
  tell(`${node.name}: GUID ${node.guid}, LID ${node.lid}`, ['Port', 'Leads to', 'Rate', 'Host pairs out'], rows);
  draw();
}

// `ends` are directions of cables. The busiest is listed first.
function showLinks(ends, what, movesView = true) {
  const sorted = ends.toSorted((a, b) => b.load - a.load), hot = sorted.slice(0, LISTED).map(end => [end.from, end.to]);
  const row = end => acting([`${end.from.name} port ${end.out}`, farEnd(end), end.rate, end.load], () => showLinks([end], 'This link'));
  tell(`${what}.`, ['From', 'To', 'Rate', 'Host pairs'], sorted.map(row));
  if (movesView) return point([...new Set(hot.flat())], [], hot);
  Object.assign(view, { chosen: [], routes: [], hot });
  draw();
}

function showJob(job) {
  const route = ([at, port]) => [switches[at], switches[at].ports.get(port).to];
  tell(job.text);
  point(job.leaves.map(at => switches[at]), job.links.map(route), job.links.filter(link => link[2] > 1).map(route));
}

// Exact names, GUIDs and LIDs if there are any. Otherwise names that start with the text, then those that hold it.
function matches(nodes, text) {
  const wanted = text.trim().toLowerCase(), digits = guid => guid.replace(/^(0x|[sh]-)?0*/, '');
  const rank = ({ name, guid, lid }) => {
    const own = name.toLowerCase();
    const isExact = own === wanted || `${lid}` === wanted || (wanted.length > 5 && digits(guid) === digits(wanted));
    return isExact ? 0 : own.startsWith(wanted + ' ') ? 1 : own.startsWith(wanted) ? 2 : own.includes(wanted) ? 3 : 4;
  };
  const ranked = wanted ? nodes.map(node => [rank(node), node]).filter(([rank]) => rank < 4) : [];
  ranked.sort((a, b) => a[0] - b[0] || (a[1].name > b[1].name) - (a[1].name < b[1].name));
  return ranked.filter(([rank]) => rank === 0 || ranked[0][0] > 0).map(([, node]) => node);
}

function showNode(node) {
  point([node.at ?? node]);
  if (!node.at) return choose(node);
  tell(node.name, ['Switch', 'Port', 'Rate', 'LID', 'GUID'], [[node.at.name, node.port, node.rate, node.lid, node.guid]]);
}

async function search() {
  const texts = [$('from').value, $('to').value].filter(text => text.trim());
  const isTrace = texts.length === 2 && data.tables;
  const found = texts.map(text => matches(isTrace ? hosts : [...hosts, ...switches], text)), all = found.flat();
  const missing = texts.find((_, i) => !found[i].length);
  if (missing || !texts.length) {
    tell(missing ? `No ${isTrace ? 'host' : 'host or switch'} matches “${missing}”.` : '');
    point([]);
  } else if (isTrace) {
    const [[source], [target]] = found, { path, rows, outcome } = await trace(source, target);
    const further = texts.flatMap((text, i) => found[i].length > 1 ? [` “${text}” also matches ${found[i].slice(1, 9).map(host => host.name).join(', ')}${found[i].length > 9 ? ` and ${found[i].length - 9} more` : ''}.`] : []);
    tell(`${source.name} → ${target.name}: ${outcome}.${further.join('')}`, ['Switch', 'In', 'Out', 'VL', 'Rate', 'Host pairs'], rows);
    point(path, [path]);
  } else if (all.length === 1) {
    showNode(all[0]);
  } else {
    const row = node => acting([node.name, node.at ? `${node.at.name} port ${node.port}` : 'a switch', node.lid], () => showNode(node));
    tell(`${plural(all.length, 'match')}.`, ['Name', 'Place', 'LID'], all.map(row));
    point([...new Set(all.slice(0, LISTED).map(node => node.at ?? node))]);
  }
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const job = data.jobs.find(job => job.name === address.get('job')) ?? ('shown' in ($('jobs')?.dataset ?? {}) && !address.size && data.jobs[0]);
  for (const id of ['from', 'to']) $(id).value = address.get(id) ?? '';
  if (job) showJob(job);
  else if (address.size) search();
}

$('search').onsubmit = event => {
  event.preventDefault();
  history.replaceState(null, '', '#' + new URLSearchParams({ from: $('from').value, to: $('to').value }));
  search();
};
for (const id of ['from', 'to']) {
  $(id).oninput = () => {
    $('names').replaceChildren();
    for (const node of matches([...hosts, ...switches], $(id).value).slice(0, 12)) add($('names'), 'option', node.name);
  };
}
for (const [id, closed] of [['fold', true], ['unfold', false]]) {
  $(id).hidden = !folds.length;
  $(id).onclick = () => {
    for (const fold of folds) fold.closed = closed;
    look(null);
  };
}
$('closer').onclick = () => zoom(0.6);
$('further').onclick = () => zoom(1 / 0.6);
$('reset').onclick = () => {
  $('from').value = $('to').value = '';
  for (const fold of folds) fold.closed = data.layout.folded;
  search();
};
for (const item of document.querySelectorAll('li[data-at]')) {
  const nodes = item.dataset.at.split(' ').map(id => switches[id]);
  for (const node of nodes) node.severity = Math.max(node.severity ?? -1, SEVERITIES.indexOf(item.className));
  if (item.className === 'loop') view.loops.push(nodes);
  onAction(item, () => {
    tell(item.textContent);
    point(nodes);
  });
}
for (const item of document.querySelectorAll('li[data-job]')) onAction(item, () => showJob(data.jobs[item.dataset.job]));
const linksWith = (low, high) => cables.flatMap(cable => cable.ends).filter(end => end.load >= low && end.load <= high);
for (const row of document.querySelectorAll('tr[data-loads]')) {
  const [low, high] = row.dataset.loads.split(' ').map(Number);
  onAction(row, () => showLinks(linksWith(low, high), `${plural(linksWith(low, high).length, 'link')} with ${row.cells[0].textContent} host pairs`));
}
if (maxLoad) {
  const busiest = linksWith(maxLoad, maxLoad);
  $('busiest').onclick = () => showLinks(busiest, busiest.length > 1 ? `The ${busiest.length} busiest links` : 'The busiest link');
  $('scale').style.background = `linear-gradient(to right, ${RAMP.map(part => `rgb(${part})`)})`;
  $('scale').after(fullLoad);
}
addEventListener('hashchange', followAddress);
draw();
followAddress();
