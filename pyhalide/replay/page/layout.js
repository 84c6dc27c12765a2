// Where a Func's cells go. Dimensions 0 and 1 make a plane, and the others a set of planes.

const LONGEST_WHOLE_AXIS = 64; // beyond this, stretches that nothing touches are cut out
const LONGEST_GAP = 4;
const WRAP = 32; // cells in each line of a long Func of one dimension
const MOST_PLANES = 256;

// The coordinates shown along one dimension. A null stands for a stretch that is cut out.
class Axis {
  constructor(coordinates) {
    const sorted = [...new Set(coordinates)].sort((a, b) => a - b);
    const isWhole = sorted.at(-1) - sorted[0] < LONGEST_WHOLE_AXIS;
    this.slots = sorted.slice(0, 1);
    for (let n = 1; n < sorted.length; n++) {
      const isCut = !isWhole && sorted[n] - sorted[n - 1] > LONGEST_GAP;
      if (isCut) this.slots.push(null);
      for (let at = isCut ? sorted[n] : sorted[n - 1] + 1; at <= sorted[n]; at++)
        this.slots.push(at);
    }
    this.shown = this.slots.filter(at => at !== null);
    this.places = new Map(this.slots.map((at, place) => [at, place]));
  }

  // The places that a range of coordinates covers, as a first and one past the last.
  cover(min, extent) {
    const first = countUpTo(this.shown, min - 1);
    const last = countUpTo(this.shown, min + extent - 1) - 1;
    if (last < first) return null;
    return [this.places.get(this.shown[first]), this.places.get(this.shown[last]) + 1];
  }
}

class Layout {
  constructor(func, replay) {
    const faults = replay.faults.filter(fault => fault.func === func && fault.at);
    const boxes = func.boxes
      .map(box => [box.mins, box.extents])
      .concat(func.buffer ? [func.buffer] : []);
    const corners = (func.hasGaps ? [] : boxes)
      .filter(([, extents]) => product(extents))
      .flatMap(([mins, extents]) => [mins, mins.map((min, d) => min + extents[d] - 1)]);
    const points = func.cells
      .map(cell => cell.at)
      .concat(
        faults.map(fault => fault.at),
        corners,
      );
    this.func = func;
    this.rank = func.args.length;
    [this.x, this.y] = [0, 1].map(d => new Axis(points.map(at => at[d] ?? 0)));
    this.isWrapped = this.rank === 1 && this.x.slots.length > 1.5 * WRAP;
    this.columns = this.isWrapped ? WRAP : this.x.slots.length;
    this.lines = this.isWrapped ? Math.ceil(this.x.slots.length / WRAP) : this.y.slots.length;
    this.planes = this.planesOf(points, faults);
  }

  // Planes with a fault come first in the choice of which to keep.
  planesOf(points, faults) {
    const planes = new Map();
    this.planesLeftOut = 0;
    const outers = [...faults.map(fault => fault.at), ...points].map(at => at.slice(2));
    for (const [outer] of groupBy(outers, String).values()) {
      for (let part = 0; part < this.func.types.length; part++) {
        if (planes.size >= MOST_PLANES) this.planesLeftOut += 1;
        else planes.set(`${part}:${outer}`, {part, outer, cells: [], faults: []});
      }
    }
    for (const cell of this.func.cells)
      planes.get(`${cell.part}:${cell.at.slice(2)}`)?.cells.push(cell);
    for (const plane of planes.values()) {
      plane.faults = faults.filter(fault => `${fault.at.slice(2)}` === `${plane.outer}`);
    }
    const order = (a, b) => a.outer.reduce((sign, at, d) => at - b.outer[d] || sign, 0);
    return [...planes.values()].sort((a, b) => a.part - b.part || order(a, b));
  }

  // The column and line of a cell.
  placeOf(at) {
    const column = this.x.places.get(at[0] ?? 0);
    if (this.isWrapped) return [column % WRAP, Math.floor(column / WRAP)];
    return [column, this.y.places.get(at[1] ?? 0)];
  }

  // The coordinates at a column and line of a plane, if there is a cell there.
  coordinatesAt(plane, column, line) {
    if (column < 0 || column >= this.columns || line < 0 || line >= this.lines) return null;
    const x = this.x.slots[this.isWrapped ? line * WRAP + column : column];
    const y = this.y.slots[this.isWrapped ? 0 : line];
    return x == null || y == null ? null : [x, y, ...plane.outer].slice(0, this.rank);
  }

  // The part of a box that lies in a plane, as rectangles of [column, line, columns, lines].
  rectangles(plane, mins, extents) {
    const [across, down] = [this.x, this.y].map((axis, d) =>
      axis.cover(mins[d] ?? 0, extents[d] ?? 1),
    );
    if (!across || !down || !contains([mins.slice(2), extents.slice(2)], plane.outer)) return [];
    if (!this.isWrapped) return [[across[0], down[0], across[1] - across[0], down[1] - down[0]]];
    const [[first, left], [last, right]] = across.map(place => [
      Math.floor(place / WRAP),
      place % WRAP,
    ]);
    if (first === last) return [[left, first, right - left, 1]];
    const whole = left ? first + 1 : first;
    const parts = [
      [left, first, WRAP - left, whole - first],
      [0, whole, WRAP, last - whole],
      [0, last, right, 1],
    ];
    return parts.filter(([, , columns, lines]) => columns && lines);
  }
}
