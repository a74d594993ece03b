// Draws the fabric. Text from the dump only ever reaches the page through textContent.
'use strict';

const data = JSON.parse(document.getElementById('data').textContent);
const svg = document.getElementById('drawing');
const WIDTH = 1360;
const RAMP = [[196, 220, 236], [92, 164, 208], [244, 196, 66], [226, 110, 40], [150, 20, 40]];
const SEVERITIES = ['info', 'warning', 'error'];

const switches = data.switches.map(([name, guid, lid], id) =>
  ({ name: name || guid, guid, lid, spot: data.layout.spots[id], ports: new Map(), hosts: [] }));
const folds = data.layout.folds.map(fold => ({ ...fold, members: [], closed: data.layout.folded }));
const hosts = data.hosts.map(([name, guid, lid, at, port], id) =>
  ({ id, name: name || guid, guid, lid, at: switches[at], port }));
const cables = data.cables.map(([a, aPort, b, bPort, there, back, rate]) => {
  [a, b] = [switches[a], switches[b]];
  a.ports.set(aPort, { to: b, port: bPort, load: there, rate });
  b.ports.set(bPort, { to: a, port: aPort, load: back, rate });
  return { a, b, load: Math.max(there, back) };
});
const maxLoad = cables.reduce((most, cable) => Math.max(most, cable.load), 0);
// An even load takes the middle of the ramp, so that only imbalance looks hot.
const fullLoad = Math.max(maxLoad, Math.round(2 * cables.reduce((sum, cable) => sum + cable.load, 0) / cables.length) || 0);
for (const host of hosts) {
  host.at.hosts.push(host);
  host.at.ports.set(host.port, { host });
}
for (const node of switches) {
  node.fold = folds[node.spot.fold];
  node.fold?.members.push(node);
}

// What is pointed out: switches, and routes as lists of switches.
const view = { chosen: [], routes: [], loops: [], box: null, whole: null };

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
const clipped = (text, length) => text.length > length ? text.slice(0, Math.max(1, length - 1)) + '…' : text;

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

function drawCables(layer) {
  const bundles = new Map();
  for (const { a, b, load } of cables) {
    const [from, to] = [shown(a), shown(b)].sort((p, q) => p.x - q.x || p.y - q.y);
    if (from === to) continue;
    const row = bundles.get(from) ?? bundles.set(from, new Map()).get(from);
    const bundle = row.get(to) ?? row.set(to, { from, to, count: 0, load: 0 }).get(to);
    bundle.count++;
    bundle.load = Math.max(bundle.load, load);
  }
  const all = [...bundles.values()].flatMap(row => [...row.values()]).sort((p, q) => p.load - q.load);
  const thickness = Math.max(0.45, Math.min(1.8, 30 / Math.sqrt(all.length)));
  const most = all.reduce((most, bundle) => Math.max(most, bundle.count), 1);
  for (let { from, to, count, load } of all) {
    const busiest = maxLoad ? `, up to ${load} host pairs` : '';
    const title = `${from.name} – ${to.name}: ${plural(count, 'cable')}${busiest}`;
    let width = thickness * (1 + 1.5 * (count - 1) / most);
    if (from.spot && to.spot) {
      if (from.spot.line !== undefined) [from, to] = [to, from];
      const end = stub(from, to);
      if (end && to.spot.line < 2) shape(layer.previousSibling, 'line', { class: 'bus', x1: to.x, y1: to.y, x2: end.x, y2: end.y });
      if (end) [to, width] = [end, 3];
    }
    const stroke = maxLoad ? colour(load / fullLoad) : '#9db2c5';
    shape(layer, 'line', { x1: from.x, y1: from.y, x2: to.x, y2: to.y, stroke, 'stroke-width': width }, title);
  }
}

function drawOpened(layer, fold) {
  const xs = fold.members.map(node => node.x), { y, room } = fold.members[0];
  const [left, right] = [Math.min(...xs) - room / 2, Math.max(...xs) + room / 2];
  const frame = data.layout.rows
    ? shape(layer, 'rect', { class: 'opened', x: left, y: y - 17, width: right - left, height: 34, rx: 6 }, `Fold ${fold.name}`)
    : shape(layer, 'circle', { class: 'opened', cx: fold.x, cy: fold.y, r: fold.width / 2 }, `Fold ${fold.name}`);
  frame.onclick = () => { fold.closed = true; draw(); };
}

function drawName(layer, mark) {
  const { x, y, width, room, side } = mark;
  if (mark.members) {
    const size = Math.max(6, Math.min(11, width / 4.6));
    const name = width < 45 ? mark.name.replace(/^(pod|plane|group) /, '') : mark.name;
    const roomy = mark.height > 30;
    label(layer, clipped(name, Math.floor(width / size / 0.58)), x, y - (roomy ? 7 : 0), size, { 'font-weight': 600 });
    if (roomy) label(layer, `×${mark.members.length}`, x, y + 8, size);
  } else if (!data.layout.rows && view.chosen.includes(mark) && view.chosen.length < 12) {
    label(layer, clipped(mark.name, 24), x, y - 18, 11);
  } else if (room >= 66) {
    label(layer, clipped(mark.name, Math.floor(room / 6.4)), x, y + (side ?? 1) * 18, 11);
  } else if (data.layout.rows) {
    const style = `text-anchor: ${side > 0 ? 'end' : 'start'}`, start = y + side * 20;
    label(layer, clipped(mark.name, 13), x, start, Math.min(9.5, room * 0.9), { style, transform: `rotate(-90 ${x} ${start})` });
  }
}

function drawMark(layer, mark) {
  const members = mark.members ?? [mark], { x, y, width, height } = mark;
  const served = members.reduce((sum, node) => sum + node.hosts.length, 0);
  const kind = mark.members ? 'fold' : served ? '' : 'empty';
  const chosen = members.some(node => view.chosen.includes(node)) ? 'chosen' : '';
  const title = `${mark.name}: ${mark.members ? `${members[0].name} and ${members.length - 1} more, ` : ''}${plural(served, 'host')}`;
  const rx = data.layout.rows || mark.spot?.line !== undefined ? Math.min(4, width / 4) : width / 2;
  const box = { class: `node ${kind} ${chosen}`, x: x - width / 2, y: y - height / 2, width, height, rx };
  shape(layer, 'rect', box, title).onclick = () => {
    if (mark.members) mark.closed = false;
    else choose(mark);
    draw();
  };
  drawName(layer, mark);
  const worst = members.reduce((worst, node) => Math.max(worst, node.severity ?? -1), -1);
  const corner = { cx: x + width * 0.42, cy: y - height * 0.45, r: Math.max(3, Math.min(6, width / 2.5)) };
  if (worst >= 0) shape(layer, 'circle', { class: `mark ${SEVERITIES[worst]}`, ...corner });
}

function drawRoute(layer, nodes, kind) {
  const marks = nodes.map(shown);
  const points = marks.flatMap((mark, i) => {
    const last = marks[i - 1], bend = last?.spot && mark.spot && (stub(last, mark) ?? stub(mark, last));
    return bend ? [bend, mark] : [mark];
  });
  shape(layer, 'path', { class: `route ${kind}`, d: 'M' + points.map(({ x, y }) => `${x} ${y}`).join('L') });
}

function draw() {
  view.whole = data.layout.rows ? placeInRows() : placeFreely();
  svg.replaceChildren();
  svg.setAttribute('viewBox', view.box ?? view.whole);
  svg.classList.toggle('quiet', view.routes.length + view.loops.length > 0);
  const [, wires, frames, routes, marks] = ['buses', 'cables', 'frames', 'routes', 'nodes'].map(name => shape(svg, 'g', { class: name }));
  drawCables(wires);
  for (const fold of folds) if (!fold.closed) drawOpened(frames, fold);
  for (const loop of view.loops) drawRoute(routes, [...loop, loop[0]], 'loop');
  for (const route of view.routes) drawRoute(routes, route, 'path');
  for (const mark of new Set(switches.map(shown))) drawMark(marks, mark);
}

function look(box) {
  view.box = box;
  svg.setAttribute('viewBox', box ?? view.whole);
}

function zoom(factor, [across, down] = [0.5, 0.5]) {
  const [x, y, width, height] = view.box ?? view.whole, rest = 1 - factor;
  look(width * factor >= WIDTH ? null : [x + width * rest * across, y + height * rest * down, width * factor, height * factor]);
}

svg.addEventListener('wheel', event => {
  if (!event.ctrlKey && !view.box) return;
  event.preventDefault();
  const frame = svg.getBoundingClientRect();
  zoom(event.deltaY < 0 ? 0.8 : 1.25, [(event.clientX - frame.x) / frame.width, (event.clientY - frame.y) / frame.height]);
}, { passive: false });

svg.addEventListener('pointermove', event => {
  if (event.buttons !== 1 || !view.box) return;
  const [x, y, width, height] = view.box, scale = width / svg.clientWidth;
  look([x - event.movementX * scale, y - event.movementY * scale, width, height]);
});
