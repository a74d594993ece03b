// Draws the fabric. Text from the dump only ever reaches the page through textContent.
'use strict';

const data = JSON.parse(document.getElementById('data').textContent);
const svg = document.getElementById('drawing');
const WIDTH = 1360;
const RAMP = [[196, 220, 236], [92, 164, 208], [244, 196, 66], [226, 110, 40], [150, 20, 40]];
const SEVERITIES = ['info', 'warning', 'error'];

const switches = data.switches.map(([name, guid, lid, short], id) =>
  ({ name: name || guid, guid, lid, short, spot: data.layout.spots[id], ports: new Map(), hosts: [] }));
const folds = data.layout.folds.map(fold => ({ ...fold, members: [], closed: data.layout.folded }));
const hosts = data.hosts.map(([name, guid, lid, at, port, rate], id) =>
  ({ id, name: name || guid, guid, lid, at: switches[at], port, rate }));
const cables = data.cables.map(([a, aPort, b, bPort, there, back, rate]) => {
  [a, b] = [switches[a], switches[b]];
  const ends = [{ from: a, out: aPort, to: b, port: bPort, load: there, rate }, { from: b, out: bPort, to: a, port: aPort, load: back, rate }];
  for (const end of ends) end.from.ports.set(end.out, end);
  return { a, b, ends, load: Math.max(there, back) };
});
const maxLoad = cables.reduce((most, cable) => Math.max(most, cable.load), 0);
// An even load takes the middle of the ramp, so that only imbalance looks hot.
const fullLoad = Math.max(maxLoad, Math.round(2 * cables.reduce((sum, cable) => sum + cable.load, 0) / cables.length) || 0);
for (const host of hosts) {
  host.at.hosts.push(host);
  host.at.ports.set(host.port, { host, rate: host.rate });
}
for (const node of switches) {
  node.fold = folds[node.spot.fold];
  node.fold?.members.push(node);
}

// What is pointed out: switches, and routes as lists of switches. `box` is the part that is in sight.
// `lines` and `labels` are what has been drawn, for clicks and against overprinting.
const view = { chosen: [], routes: [], hot: [], loops: [], box: null, whole: null, lines: [], labels: [] };
const zoomed = () => (view.box ?? view.whole)[2] / WIDTH;

function shape(parent, tag, attributes, title) {
  const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (title) shape(element, 'title', {}).textContent = title;
  return element;
}

function label(parent, text, x, y, size, attributes = {}) {
  shape(parent, 'text', { x, y, 'font-size': size, 'stroke-width': size / 5, ...attributes }).textContent = text;
}

function colour(share) {
  const place = Math.min(share, 0.9999) * (RAMP.length - 1), low = Math.floor(place);
  return `rgb(${RAMP[low].map((part, i) => Math.round(part + (RAMP[low + 1][i] - part) * (place - low)))})`;
}

const shown = node => node.fold?.closed ? node.fold : node;
const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : noun.endsWith('ch') ? 'es' : 's'}`;
// The end of a name is what differs from its neighbours'.
const clipped = (text, length) => text.length > length ? '…' + text.slice(1 - Math.max(2, length)) : text;

// Gives every visible mark x, y, width and height, and returns the size of the whole.
function placeInRows() {
  const top = switches.reduce((most, node) => Math.max(most, node.spot.y), 0);
  const step = top < 2 ? 260 : 420 / top;
  for (let level = 0; level <= top; level++) {
    const row = switches.filter(node => node.spot.y === level).sort((a, b) => a.spot.x - b.spot.x);
    const marks = [...new Set(row.map(shown))];
    const weight = mark => mark.members ? 4 : data.layout.folded && !mark.fold ? 2 : 1;
    const gap = (mark, i) => i > 0 && mark.fold !== marks[i - 1].fold ? 0.5 : 0;
    const total = marks.reduce((sum, mark, i) => sum + weight(mark) + gap(mark, i), 0);
    const unit = (WIDTH - 20) / total;
    let x = 10;
    marks.forEach((mark, i) => {
      const room = unit * weight(mark);
      x += unit * gap(mark, i);
      const width = Math.min(room * 0.84, mark.members ? 120 : 26);
      Object.assign(mark, { x: x + room / 2, y: 90 + (top - level) * step, width, room, height: mark.members ? 34 : 16 });
      mark.side = level === 0 ? 1 : -1;
      x += room;
    });
  }
  return [0, 0, WIDTH, 190 + top * step];
}

function placeFreely() {
  const range = axis => switches.reduce(([low, high], { spot }) =>
    [Math.min(low, spot[axis] - 1.5), Math.max(high, spot[axis] + 1.5)], [Infinity, -Infinity]);
  const [[left, right], [top, bottom]] = [range('x'), range('y')];
  const scale = Math.min(WIDTH / (right - left), 760 / (bottom - top), 70);
  for (const node of switches) {
    const size = Math.min(scale * 0.55, 18);
    const x = WIDTH / 2 + (node.spot.x - (left + right) / 2) * scale;
    Object.assign(node, { x, y: (node.spot.y - top) * scale, width: size, height: size, room: scale });
  }
  for (const fold of folds) {
    const mean = axis => fold.members.reduce((sum, node) => sum + node[axis], 0) / fold.members.length;
    const size = (2 * fold.radius + 1) * scale;
    Object.assign(fold, { x: mean('x'), y: mean('y'), width: size, height: size });
  }
  return [0, 0, WIDTH, (bottom - top) * scale];
}

// In a grid, a cable joins its router to the bus that stands for the switch of the line.
function stub(node, line) {
  if (node.spot.line !== undefined || line.spot.line === undefined) return null;
  const reach = node.room * 0.55;
  return [{ x: node.x, y: line.y }, { x: line.x, y: node.y }, { x: node.x + reach, y: node.y + reach }][line.spot.line];
}

// Lines of one colour and width make one path, since thousands of elements are slow to build and to paint.
function drawCables(layer) {
  const bundles = new Map(), paths = new Map();
  for (const cable of cables) {
    const [from, to] = [shown(cable.a), shown(cable.b)].sort((p, q) => p.x - q.x || p.y - q.y);
    if (from === to) continue;
    const row = bundles.get(from) ?? bundles.set(from, new Map()).get(from);
    const bundle = row.get(to) ?? row.set(to, { from, to, cables: [], load: 0 }).get(to);
    bundle.cables.push(cable);
    bundle.load = Math.max(bundle.load, cable.load);
  }
  view.lines = [...bundles.values()].flatMap(row => [...row.values()]).sort((p, q) => p.load - q.load);
  const thickness = Math.max(0.45, Math.min(1.8, 30 / Math.sqrt(view.lines.length)));
  const most = view.lines.reduce((most, line) => Math.max(most, line.cables.length), 1);
  const extend = (style, from, to) => paths.set(style, `${paths.get(style) ?? ''}M${from.x} ${from.y}L${to.x} ${to.y}`);
  for (const line of view.lines) {
    let width = thickness * (1 + Math.round(3 * (line.cables.length - 1) / most) / 2);
    if (line.from.spot && line.to.spot) {
      if (line.from.spot.line !== undefined) [line.from, line.to] = [line.to, line.from];
      const end = stub(line.from, line.to);
      if (end && line.to.spot.line < 2) extend('#c3ccd5 1', line.to, end);
      if (end) [line.to, width] = [end, 3];
    }
    extend(`${maxLoad ? colour(Math.round(24 * line.load / fullLoad) / 24) : '#9db2c5'} ${width}`, line.from, line.to);
  }
  for (const [style, d] of paths) shape(layer, 'path', { d, stroke: style.split(' ')[0], 'stroke-width': style.split(' ')[1] });
}

// Takes the first of some places where the text overprints no other, and otherwise leaves it out.
function labelIfFree(layer, text, places, size, attributes) {
  const [across, down] = [text.length * size * 0.31, size * 0.6];
  const isFree = ([x, y]) => view.labels.every(own => Math.abs(own.x - x) > own.across + across || Math.abs(own.y - y) > own.down + down);
  const [x, y] = places.find(isFree) ?? [];
  if (x === undefined) return;
  view.labels.push({ x, y, across, down });
  label(layer, text, x, y, size, attributes);
}

function drawOpened(layer, fold) {
  const xs = fold.members.map(node => node.x), { y, room } = fold.members[0];
  const [left, right] = [Math.min(...xs) - room / 2, Math.max(...xs) + room / 2];
  const frame = data.layout.rows
    ? shape(layer, 'rect', { class: 'opened', x: left, y: y - 17, width: right - left, height: 34, rx: 6 }, `Fold ${fold.name}`)
    : shape(layer, 'circle', { class: 'opened', cx: fold.x, cy: fold.y, r: fold.width / 2 }, `Fold ${fold.name}`);
  frame.act = () => { fold.closed = true; draw(); };
  if (!data.layout.rows) labelIfFree(layer, fold.name, [[fold.x, fold.y]], 11 * zoomed(), { 'font-weight': 600 });
}

function drawName(layer, mark) {
  const { x, y, width, room, side } = mark, scale = zoomed(), [left, top, wide, high] = view.box ?? view.whole;
  if (mark.members) {
    const size = Math.max(6, Math.min(11, width / 4.6));
    const name = width < 45 ? mark.name.replace(/^(pod|plane|group) /, '') : mark.name;
    const roomy = mark.height > 30;
    label(layer, clipped(name, Math.floor(width / size / 0.58)), x, y - (roomy ? 7 : 0), size, { 'font-weight': 600 });
    if (roomy) label(layer, `×${mark.members.length}`, x, y + 8, size);
  } else if (x < left || x > left + wide || y < top || y > top + high) {
    return;
  } else if (!data.layout.rows) {
    const reach = width / 2 + 8 * scale, text = clipped(mark.short, 24), aside = reach + text.length * 3 * scale;
    const around = [[x, y - reach], [x, y + reach], [x + aside, y], [x - aside, y]];
    if (isPointedOut(mark) || room / scale >= 16) labelIfFree(layer, text, isPointedOut(mark) || room / scale >= 32 ? around : around.slice(0, 2), 10 * scale);
  } else if (room / scale >= 66) {
    label(layer, clipped(mark.short, Math.floor(room / scale / 6.4)), x, y + side * (8 + 10 * scale), 11 * scale);
  } else if (room / scale >= 6 || isPointedOut(mark) && view.chosen.length < 12) {
    const style = `text-anchor: ${side > 0 ? 'end' : 'start'}`, start = y + side * 20;
    label(layer, clipped(mark.short, 14), x, start, Math.min(9.5 * scale, Math.max(room * 0.9, 6 * scale)), { style, transform: `rotate(-90 ${x} ${start})` });
  }
}

const isPointedOut = node => view.chosen.includes(node) || view.loops.some(loop => loop.includes(node));

function drawMark(layer, mark) {
  const members = mark.members ?? [mark], { x, y, width, height } = mark;
  const served = members.reduce((sum, node) => sum + node.hosts.length, 0);
  const kind = mark.members ? 'fold' : served ? '' : 'empty';
  const chosen = members.some(node => view.chosen.includes(node)) ? 'chosen' : '';
  const title = `${mark.name}: ${mark.members ? `${members[0].name} and ${members.length - 1} more, ` : ''}${plural(served, 'host')}`;
  const rx = data.layout.rows || mark.spot?.line !== undefined ? Math.min(4, width / 4) : width / 2;
  const box = { class: `node ${kind} ${chosen}`, x: x - width / 2, y: y - height / 2, width, height, rx, tabindex: -1, role: 'button' };
  mark.element = Object.assign(shape(layer, 'rect', box, title), { mark, act: () => mark.members ? open(mark) : choose(mark) });
  const worst = members.reduce((worst, node) => Math.max(worst, node.severity ?? -1), -1);
  const corner = { cx: x + width * 0.42, cy: y - height * 0.45, r: Math.max(3, Math.min(6, width / 2.5)) * Math.sqrt(zoomed()) };
  if (worst >= 0) shape(layer, 'circle', { class: `mark ${SEVERITIES[worst]}`, ...corner });
}

// Steps between the same two marks share a place, and a step within a fold lies beside it.
function drawSteps(layer, loop) {
  loop.forEach((node, step) => {
    const [from, to] = [shown(node), shown(loop[(step + 1) % loop.length])], reach = 14 * zoomed();
    const along = [0.5, 0.35, 0.65, 0.2, 0.8].map(share => [from.x + (to.x - from.x) * share, from.y + (to.y - from.y) * share]);
    const beside = [1, -1, 2, -2, 3, -3].flatMap(steps => [[along[0][0] + steps * reach, along[0][1]], [along[0][0], along[0][1] + steps * reach]]);
    labelIfFree(layer, `${step + 1}`, [...along, ...beside], 13 * zoomed(), { class: 'step' });
  });
}

function drawRoute(layer, nodes, kind) {
  const marks = nodes.map(shown);
  const points = marks.flatMap((mark, i) => {
    const last = marks[i - 1], bend = last?.spot && mark.spot && (stub(last, mark) ?? stub(mark, last));
    return bend ? [bend, mark] : [mark];
  });
  shape(layer, 'path', { class: `route ${kind}`, d: 'M' + points.map(({ x, y }) => `${x} ${y}`).join('L') });
}

function place() {
  view.whole = data.layout.rows ? placeInRows() : placeFreely();
}

function draw() {
  const focused = document.activeElement?.mark;
  place();
  svg.replaceChildren();
  svg.setAttribute('viewBox', view.box ?? view.whole);
  svg.classList.toggle('quiet', view.routes.length + view.hot.length + view.loops.length > 0);
  view.labels = [];
  const [wires, frames, routes, marks, names] = ['cables', 'frames', 'routes', 'nodes', 'names'].map(name => shape(svg, 'g', { class: name }));
  drawCables(wires);
  for (const loop of view.loops) drawRoute(routes, [...loop, loop[0]], 'loop');
  for (const route of view.routes) drawRoute(routes, route, 'path');
  for (const route of view.hot) drawRoute(routes, route, 'hot');
  const all = [...new Set(switches.map(shown))];
  for (const mark of all) drawMark(marks, mark);
  for (const loop of view.loops) drawSteps(names, loop);
  for (const mark of all.filter(isPointedOut)) drawName(names, mark);
  for (const fold of folds) if (!fold.closed) drawOpened(frames, fold);
  for (const mark of all) if (!isPointedOut(mark)) drawName(names, mark);
  if (focused) shown(focused.members?.[0] ?? focused).element.focus({ preventScroll: true });
}
