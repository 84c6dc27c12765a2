// The Func graph, a Func a line with producers above. Each Func has a track down to its last reader.

const LINE = 22; // pixels, as --line
const TRACKS = {widest: 13, room: 110};

class Graph {
  constructor(replay, choose) {
    const {funcs} = replay;
    const tracks = tracksOf(funcs);
    const count = Math.max(...tracks.values()) + 1;
    const pitch = clamp(TRACKS.room / count, 3, TRACKS.widest);
    const places = new Map(
      funcs.map((func, n) => [func, [8 + tracks.get(func) * pitch, (n + 0.5) * LINE]]),
    );
    const width = 16 + (count - 1) * pitch;
    this.pane = byId("graph");
    this.edges = svgElement("g", {});
    this.parts = new Map();
    const picture = svgElement("svg", {width, height: funcs.length * LINE, "aria-hidden": true});
    picture.append(this.edges);
    for (const func of funcs) {
      const line = lineOf(func, replay);
      const dot = dotOf(func, ...places.get(func));
      const edges = func.reads.map(source => edgeOf(places.get(source), places.get(func)));
      line.style.paddingLeft = `${width + 12}px`;
      line.onclick = () => choose(func);
      this.parts.set(func, {line, dot, edges});
      this.edges.append(...edges);
      this.pane.append(line);
      picture.append(dot);
    }
    this.pane.append(picture);
  }

  show(step) {
    for (const [func, {line, dot, edges}] of this.parts) {
      line.classList.toggle("now", func === step.row.func);
      dot.classList.toggle("stored", step.stored.has(func));
      dot.classList.toggle("loaded", step.loaded.has(func));
      edges.forEach((edge, n) => {
        const isLit =
          step.stored.has(func) &&
          (step.loaded.has(func.reads[n]) || step.stored.has(func.reads[n]));
        edge.classList.toggle("lit", isLit);
        if (isLit) this.edges.append(edge); // on top of those that share its track
      });
    }
    reveal(this.pane, this.parts.get(step.row.func).line);
  }
}

// A Func takes the first track that is free, which may be that of one whose last reader it is.
function tracksOf(funcs) {
  const lastReader = new Map(funcs.flatMap((func, n) => func.reads.map(source => [source, n])));
  const busyUntil = [];
  return new Map(
    funcs.map((func, n) => {
      let track = 0;
      while (busyUntil[track] > n) track += 1;
      busyUntil[track] = lastReader.get(func) ?? n;
      return [func, track];
    }),
  );
}

function edgeOf([x0, y0], [x1, y1]) {
  const turn = y1 - LINE * 0.7;
  return svgElement("path", {class: "edge", d: `M${x0} ${y0}V${turn}Q${x0} ${y1} ${x1} ${y1}`});
}

// A caller's buffer is a square, and an inlined Func is hollow.
function dotOf(func, x, y) {
  const kind = {class: `dot ${func.role}`};
  if (func.buffer)
    return svgElement("rect", {...kind, x: x - 3.5, y: y - 3.5, width: 7, height: 7});
  return svgElement("circle", {...kind, cx: x, cy: y, r: 3.7});
}

function lineOf(func, replay) {
  const largest = func.rows
    .filter(row => row.bytes !== undefined)
    .sort((a, b) => b.bytes - a.bytes)[0];
  const ratio = Replay.ratio(func);
  const work = ratio === null ? "" : `${ratio.toFixed(ratio < 100 ? 2 : 0)}×`;
  const line = element(
    "div",
    "func",
    element("span", "name", func.name),
    element("span", "figure", func.role === "stored" ? (largest?.size ?? "") : func.role),
    element("span", ratio > 1.005 ? "figure repeats" : "figure", work),
  );
  line.classList.toggle(
    "faulty",
    replay.faults.some(fault => fault.func === func),
  );
  line.title =
    func.name + (func.reads.length ? ` reads ${func.reads.map(read => read.name).join(", ")}` : "");
  return line;
}
