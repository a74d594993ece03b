// Moves the view: by pointer, by keyboard, and to what the page points out.

// A pointer that moves further than this many pixels drags, and does not click.
const SLOP = 4;
let drag = null;

function look(box) {
  view.box = box && box[2] < WIDTH ? box : null;
  draw();
}

function zoom(factor, [across, down] = [0.5, 0.5]) {
  const [x, y, width, height] = view.box ?? view.whole, rest = 1 - factor;
  if (width * factor > 20) look([x + width * rest * across, y + height * rest * down, width * factor, height * factor]);
}

// Brings some switches into sight, with room for their names.
function lookAt(nodes) {
  place();
  const marks = nodes.map(shown), [, , wide, high] = view.whole;
  const span = axis => marks.reduce(([low, top], mark) => [Math.min(low, mark[axis]), Math.max(top, mark[axis])], [Infinity, -Infinity]);
  const [[left, right], [top, bottom]] = [span('x'), span('y')];
  const least = Math.min(1, Math.max(0.12, (marks[0]?.room ?? wide) / (data.layout.rows ? 40 : 72)));
  const scale = Math.max((right - left) * 1.5 / wide, (bottom - top) * 1.5 / high, least);
  look(marks.length ? [(left + right - wide * scale) / 2, (top + bottom - high * scale) / 2, wide * scale, high * scale] : null);
}

function open(fold) {
  fold.closed = false;
  if (data.layout.rows) draw();
  else lookAt(fold.members);
}

function inDrawing(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  return { x, y };
}

// Of the lines within a few pixels, the busiest, since that one is drawn on top.
function lineAt(point) {
  const distance = ({ from, to }) => {
    const [dx, dy] = [to.x - from.x, to.y - from.y];
    const share = Math.max(0, Math.min(1, ((point.x - from.x) * dx + (point.y - from.y) * dy) / (dx * dx + dy * dy)));
    return Math.hypot(from.x + share * dx - point.x, from.y + share * dy - point.y);
  };
  return view.lines.findLast(line => distance(line) < SLOP / svg.getScreenCTM().a);
}

svg.addEventListener('wheel', event => {
  if (!event.ctrlKey && !view.box) return;
  event.preventDefault();
  const [{ x, y }, [left, top, width, height]] = [inDrawing(event), view.box ?? view.whole];
  zoom(event.deltaY < 0 ? 0.8 : 1.25, [(x - left) / width, (y - top) / height]);
}, { passive: false });

svg.addEventListener('pointerdown', event => {
  drag = event.button === 0 ? { x: event.clientX, y: event.clientY, target: event.target, moved: null } : null;
});

// While it is dragged, the picture is shifted as it is. It is drawn anew only when it is let go.
addEventListener('pointermove', event => {
  if (!drag) return;
  const moved = [event.clientX - drag.x, event.clientY - drag.y];
  if (drag.moved || Math.hypot(...moved) > SLOP) drag.moved = moved;
  if (drag.moved && view.box) svg.style.transform = `translate(${moved[0]}px, ${moved[1]}px)`;
});

addEventListener('pointerup', event => {
  const { moved, target } = drag ?? {};
  [drag, svg.style.transform] = [null, ''];
  if (moved && view.box) {
    const [x, y, width, height] = view.box, scale = svg.getScreenCTM().a;
    look([x - moved[0] / scale, y - moved[1] / scale, width, height]);
  } else if (target && !moved) {
    const line = target.act ? null : lineAt(inDrawing(event));
    if (line) showLinks(line.cables.flatMap(cable => cable.ends), plural(line.cables.length, 'cable'), false);
    target.act?.();
  }
});

addEventListener('pointercancel', () => [drag, svg.style.transform] = [null, '']);

// The mark that lies most nearly in a direction from another.
function neighbour(from, [dx, dy]) {
  const cost = mark => {
    const [along, aside] = [(mark.x - from.x) * dx + (mark.y - from.y) * dy, (mark.x - from.x) * dy - (mark.y - from.y) * dx];
    return along > 0.01 ? along + 3 * Math.abs(aside) : Infinity;
  };
  return switches.map(shown).reduce((best, mark) => cost(mark) < cost(best) ? mark : best, from);
}

svg.addEventListener('keydown', event => {
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const { mark } = event.target;
  if (direction) {
    const next = mark ? neighbour(mark, direction) : shown(view.chosen[0] ?? switches[0]);
    const [left, top, width, height] = view.box ?? view.whole;
    next.element.focus({ preventScroll: true });
    if (next.x < left || next.x > left + width || next.y < top || next.y > top + height) look([next.x - width / 2, next.y - height / 2, width, height]);
  } else if (event.key === 'Enter' || event.key === ' ') {
    event.target.act?.();
  } else if (event.key === 'Escape' && mark?.fold) {
    mark.fold.closed = true;
    look(null);
  } else if ('+=-'.includes(event.key) && !event.ctrlKey) {
    zoom(event.key === '-' ? 1 / 0.6 : 0.6);
  } else {
    return;
  }
  event.preventDefault();
});
