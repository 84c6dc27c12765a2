// Draws planes of cells on canvases, and the legend with the same strokes.

const LABEL = {width: 6.1, height: 13}; // of a character of an axis
const EDGE = 4; // room for a fault's ring
const MOST_EMPTY_CELLS = 20000; // in a plane whose lattice is drawn

const colours = {};

// A canvas knows nothing of CSS variables, so this runs whenever the theme changes.
function readColours() {
  const probe = document.body.appendChild(element("span"));
  const ofCells = ["empty", "held", "gone", "stored", "loaded", "fault"].map(
    name => `cell-${name}`,
  );
  for (const name of ["paper", "ink", "faint", ...ofCells]) {
    probe.style.color = `var(--${name})`;
    colours[name.replace("cell-", "")] = getComputedStyle(probe).color;
  }
  colours.mono = getComputedStyle(probe).getPropertyValue("--mono");
  probe.remove();
}

function clearedPen(canvas, width, height) {
  const density = Math.min(devicePixelRatio, 8192 / Math.max(width, height));
  canvas.width = Math.round(width * density);
  canvas.height = Math.round(height * density);
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  pen.textBaseline = "middle";
  return pen;
}

function square(pen, colour, x, y, size, inset = 0) {
  const side = Math.max(size - (size >= 5 ? 1 : 0) - 2 * inset, 1);
  pen.fillStyle = colour;
  pen.fillRect(x + inset, y + inset, side, side);
}

function stroke(pen, colour, width, ...segments) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.beginPath();
  for (const [x0, y0, x1, y1] of segments) {
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
  }
  pen.stroke();
}

function paintCell(pen, state, x, y, size) {
  const [side, rim] = [size - 1, Math.max(1, Math.round(size / 6))];
  const hasCount = state.computed > 1 && size >= 10;
  if (state.isLoaded) square(pen, colours.loaded, x, y, size);
  if (state.isStored) square(pen, colours.stored, x, y, size, state.isLoaded ? rim : 0);
  else if (state.isLoaded && !state.isHeld) square(pen, colours.paper, x, y, size, rim);
  else if (state.isLoaded) {
    if (size >= 8 && !hasCount) square(pen, colours.paper, x, y, size, Math.floor(side * 0.4));
  } else if (state.isHeld) square(pen, colours.held, x, y, size);
  else if (state.isGone)
    square(pen, colours.gone, x, y, size, hasCount || size < 8 ? 0 : Math.round(size / 4));
  if (size < 5) return;
  const ink = state.isStored
    ? "#000"
    : state.isLoaded && state.isHeld
      ? colours.paper
      : colours.ink;
  if (state.value?.isUpdate && !state.isLoaded && !state.isStored) {
    pen.fillStyle = colours.loaded;
    pen.fillRect(x, y + side - rim, side, rim);
  }
  if (state.isSpare) stroke(pen, ink, 1, [x + 1, y + side - 1, x + side - 1, y + 1]);
  pen.fillStyle = ink;
  if (hasCount) {
    const text = state.computed > 99 ? "++" : `${state.computed}`;
    pen.font = `${Math.min(12, size * (text.length > 1 ? 0.6 : 0.72))}px ${colours.mono}`;
    pen.textAlign = "center";
    pen.fillText(text, x + side / 2, y + side / 2 + 1);
  } else if (state.computed > 1) {
    pen.fillRect(x + side - rim - 1, y, rim + 1, rim + 1);
  }
}

function paintFault(pen, x, y, size) {
  const [radius, middle] = [Math.max(size / 2 + 2, 5), (size - 1) / 2];
  const [cx, cy, arm] = [x + middle, y + middle, radius * 0.6];
  const cross = [
    [cx - arm, cy - arm, cx + arm, cy + arm],
    [cx - arm, cy + arm, cx + arm, cy - arm],
  ];
  stroke(pen, colours.paper, 5, ...cross);
  stroke(pen, colours.fault, 2.5, ...cross);
  pen.strokeRect(cx - radius, cy - radius, 2 * radius, 2 * radius);
}

// Storage has a dashed outline, and what is being produced a solid one.
function paintBox(pen, kind, x, y, width, height) {
  const isStorage = kind === "store";
  pen.setLineDash(isStorage ? [3, 2] : []);
  pen.strokeStyle = isStorage ? colours.ink : colours.stored;
  pen.lineWidth = isStorage ? 1 : 2;
  if (isStorage) pen.strokeRect(x - 1.5, y - 1.5, width + 2, height + 2);
  else pen.strokeRect(x, y, width - 1, height - 1);
  pen.setLineDash([]);
}

// A plane in pixels: coordinates above and to the left, and the slots of a fold opposite them.
class Painter {
  constructor(layout, size) {
    const {rank, func, x, y, isWrapped} = layout;
    const sides = isWrapped ? x : y;
    const widest = Math.max(...[sides.shown[0], sides.shown.at(-1)].map(at => `${at}`.length));
    this.layout = layout;
    this.size = size;
    this.folds = func.rows.find(row => row.folds)?.folds ?? [];
    if (size < 10 || isWrapped) this.folds = [];
    this.left = EDGE + (rank > 1 || isWrapped ? Math.ceil(widest * LABEL.width) + 2 : 0);
    this.top = EDGE + (rank > 0 && !isWrapped ? LABEL.height - 2 : 0);
    this.width = Math.ceil(this.left + layout.columns * size) + EDGE + (this.folds[1] ? 18 : 4);
    this.height =
      Math.ceil(this.top + layout.lines * size) + EDGE + (this.folds[0] ? LABEL.height : 0);
  }

  corner([column, line]) {
    return [this.left + column * this.size, this.top + line * this.size];
  }

  coordinatesAt(plane, x, y) {
    const place = [x - this.left, y - this.top].map(offset => Math.floor(offset / this.size));
    return this.layout.coordinatesAt(plane, ...place);
  }

  paint(canvas, plane, now) {
    const {layout, size} = this;
    const pen = clearedPen(canvas, this.width, this.height);
    this.paintLattice(pen, plane);
    this.paintAxes(pen);
    for (const cell of plane.cells) {
      paintCell(pen, stateOf(cell, now), ...this.corner(layout.placeOf(cell.at)), size);
    }
    for (const {kind, start, end, mins, extents} of layout.func.boxes) {
      if (now < start || end <= now) continue;
      for (const [column, line, columns, lines] of layout.rectangles(plane, mins, extents)) {
        paintBox(pen, kind, ...this.corner([column, line]), columns * size, lines * size);
      }
    }
    for (const {at} of plane.faults) paintFault(pen, ...this.corner(layout.placeOf(at)), size);
  }

  // Outside a caller's buffer there are no cells.
  paintLattice(pen, plane) {
    const {layout, size} = this;
    const {buffer, role} = layout.func;
    const colour = role === "input" ? colours.held : colours.empty;
    if (layout.columns * layout.lines > MOST_EMPTY_CELLS) {
      pen.fillStyle = colour;
      pen.fillRect(this.left, this.top, layout.columns * size, layout.lines * size);
      return;
    }
    for (let line = 0; line < layout.lines; line++) {
      for (let column = 0; column < layout.columns; column++) {
        const at = layout.coordinatesAt(plane, column, line);
        if (at && (!buffer || contains(buffer, at)))
          square(pen, colour, ...this.corner([column, line]), size);
      }
    }
  }

  paintAxes(pen) {
    const {
      layout: {x, y, rank, isWrapped, lines, columns},
      size,
      folds,
    } = this;
    const [right, bottom] = this.corner([columns, lines]);
    const middle = (start, place) => start + (place + 0.5) * size;
    const slot = (at, fold) => ((at % fold) + fold) % fold;
    const sides = isWrapped ? x.slots.filter((_, place) => place % WRAP === 0) : y.slots;
    pen.font = `10px ${colours.mono}`;
    pen.fillStyle = colours.faint;
    pen.textAlign = "center";
    for (const [place, at] of rank > 0 && !isWrapped ? this.ticks(x.slots, true) : []) {
      const half = (`${at}`.length * LABEL.width) / 2;
      pen.fillText(at, clamp(middle(this.left, place), half, this.width - half), this.top - 8);
    }
    pen.textAlign = "right";
    for (const [place, at] of rank > 1 || isWrapped ? this.ticks(sides, false) : []) {
      pen.fillText(at, this.left - 5, middle(this.top, place));
    }
    pen.fillStyle = colours.loaded;
    pen.textAlign = "center";
    for (const at of folds[0] ? x.shown : []) {
      pen.fillText(slot(at, folds[0]), middle(this.left, x.places.get(at)), bottom + 9);
    }
    for (const at of folds[1] ? y.shown : []) {
      pen.fillText(slot(at, folds[1]), right + 10, middle(this.top, y.places.get(at)));
    }
  }

  // Round coordinates and those after a cut, as far as their labels keep clear of each other.
  ticks(slots, isAcross) {
    const digits = Math.max(...[slots[0], slots.at(-1)].map(at => `${at}`.length));
    const room = (isAcross ? digits * LABEL.width + 8 : LABEL.height + 2) / this.size;
    const period = 2 ** Math.max(0, Math.ceil(Math.log2(room)));
    const ticks = [];
    slots.forEach((at, place) => {
      const isWanted =
        at % period === 0 || slots[place - 1] === null || (!place && slots.length <= period);
      const isClear = !ticks.length || place - ticks.at(-1)[0] >= room;
      if (at !== null && isWanted && isClear) ticks.push([place, at]);
    });
    return ticks;
  }
}

function paintLegend(replay) {
  const cell = state => pen => paintCell(pen, state, 2, 2, 14);
  const box = kind => pen => paintBox(pen, kind, 3, 3, 12, 12);
  const hasRow = test => replay.rows.some(test);
  const isSpare = ({func, at, values}) =>
    func.needed && values.length && !contains(func.needed, at);
  const entries = [
    [true, "stored now", cell({isStored: true})],
    [true, "loaded now", cell({isLoaded: true, isHeld: true})],
    [true, "in memory", cell({isHeld: true})],
    [hasRow(row => row.stage), "updated", cell({isHeld: true, value: {isUpdate: true}})],
    [true, "not kept", cell({isGone: true})],
    [true, "times computed", cell({isHeld: true, computed: 2})],
    [
      replay.funcs.some(func => func.cells.some(isSpare)),
      "never needed",
      cell({isHeld: true, isSpare: true}),
    ],
    [hasRow(row => row.kind === "store"), "storage", box("store")],
    [true, "being produced", box("produce")],
    [replay.faults.length, "fault", pen => paintFault(pen, 4, 4, 11)],
  ];
  byId("legend").replaceChildren(
    ...entries
      .filter(([isUsed]) => isUsed)
      .map(([, text, paint]) => {
        const canvas = element("canvas");
        canvas.style.width = canvas.style.height = "18px";
        paint(clearedPen(canvas, 18, 18));
        return element("span", "", canvas, text);
      }),
  );
}
