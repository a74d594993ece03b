// Follows a packet through the embedded tables, as `lanewright trace` does.

const NO_ROUTE = 255, DROP = 15;

async function portsTowards(host) {
  const chunk = Math.floor(host.id / data.chunk), size = Math.min(data.chunk, hosts.length - chunk * data.chunk);
  const packed = Uint8Array.from(atob(data.tables[chunk]), letter => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  const rows = new Uint8Array(await new Response(stream).arrayBuffer());
  return new Map(switches.map((node, id) => [node, rows[id * size + host.id % data.chunk]]));
}

const vlOf = (row, sl) => parseInt(row[15 - sl], 16);

function pathSl(source, target) {
  const { classes, sources, sls } = data.lanes.paths ?? {};
  return sls ? parseInt(sls[classes[target.id][1] * sources + classes[source.id][0]], 16) : 0;
}

function hostRow(host) {
  let rest = host.id;
  return data.lanes.hosts.find(([count]) => (rest -= count) < 0)[1];
}

function switchRow(node, input, output) {
  if (typeof data.lanes.switches === 'string') return data.lanes.switches;
  const [inputs, outputs, classes, rows] = data.lanes.switches[switches.indexOf(node)];
  return rows[inputs[input] * classes + outputs[output]];
}

function follow(source, target, ports, sl) {
  const path = [], rows = [];
  let node = source.at, input = source.port, outcome;
  if (vlOf(hostRow(source), sl) === DROP) return { path: [node], rows, outcome: `dropped on VL 15 at ${source.name}, on SL ${sl}` };
  while (!outcome) {
    const port = ports.get(node), end = node.ports.get(port), again = path.includes(node);
    const vl = end && vlOf(switchRow(node, input, port), sl);
    path.push(node);
    if (again) outcome = `a forwarding loop at ${node.name}`;
    else rows.push([node.name, input, port === NO_ROUTE ? 'no route' : port, vl, end?.rate, end?.load]);
    if (vl === DROP) outcome ??= `dropped on VL 15 at ${node.name}, on SL ${sl}`;
    else if (end?.to) [node, input] = [end.to, end.port];
    else outcome ??= end?.host === target ? `delivered through ${plural(path.length, 'switch')}` : `lost at ${node.name}`;
  }
  return { path, rows, outcome };
}

// A connection uses one SL both ways, so the SL of the reverse path must arrive too.
async function trace(source, target) {
  const ports = await portsTowards(target);
  const both = [pathSl(source, target), pathSl(target, source)].map(sl => follow(source, target, ports, sl));
  return both.find(({ outcome }) => !outcome.startsWith('delivered')) ?? both[0];
}
