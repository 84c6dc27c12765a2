// The recording. All that is shown is a function of the step, so the slider can jump anywhere.
//
// Things in the data refer to each other by position. A box is [mins, extents], x first.
//   funcs   producers first, inputs among them
//   rows    the loop nest in order, from a root that is not shown
//   cells   [func, element of a Tuple, ...coordinates]
//   steps   [row, the values of each loop's counter, the cells loaded, tasks, lanes]
//   values  [cell, first step, step when gone, is it an update's, text]; from step -1 if given
//   boxes   [row, first step, step when gone, mins, extents]

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), character => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

class Replay {
  constructor(data) {
    const funcs = data.funcs.map(func => ({...func, cells: [], boxes: [], steps: [], rows: []}));
    for (const func of funcs) func.reads = func.reads.map(number => funcs[number]);
    for (const func of funcs) func.hasGaps = data.isAbridged;
    this.funcs = funcs;
    this.faults = data.faults.map(fault => ({...fault, func: funcs[fault.func]}));
    this.rows = this.linkRows(data.rows);
    const cells = data.cells.map(([func, part, ...at]) => ({
      func: funcs[func],
      part,
      at,
      values: [],
      loads: [],
    }));
    for (const cell of cells) cell.func.cells.push(cell);
    this.steps = data.steps.map(([row, counters, loads, tasks = 1, lanes = 1]) => ({
      row: this.rows[row],
      counters,
      tasks,
      lanes,
      loads: loads.map(cell => cells[cell]),
      stores: [],
    }));
    for (const [cell, start, end, isUpdate, text] of data.values.sort((a, b) => a[1] - b[1])) {
      cells[cell].values.push({start, end, isUpdate, text});
      this.steps[start]?.stores.push(cells[cell]);
    }
    for (const [row, start, end, mins, extents] of data.boxes) {
      const {func, kind} = this.rows[row];
      func.boxes.push({kind, start, end, mins, extents});
    }
    this.steps.forEach((step, now) => this.index(step, now));
  }

  linkRows(given) {
    const rows = [];
    for (const {parent, func, ...rest} of given) {
      const row = {...rest, func: this.funcs[func], steps: [], atWork: new Set()};
      row.path = parent === null ? [] : [...rows[parent].path, row];
      row.loops = row.path.filter(outer => !outer.func);
      row.func?.rows.push(row);
      rows.push(row);
    }
    return rows;
  }

  index(step, now) {
    for (const cell of step.loads) cell.loads.push(now);
    step.loaded = new Set(step.loads.map(cell => cell.func));
    step.stored = new Set([step.row.func, ...step.stores.map(cell => cell.func)]);
    for (const func of new Set([...step.loaded, ...step.stored])) {
      step.row.path[0].atWork.add(func);
      if (step.stored.has(func) || func.role === "input") func.steps.push(now);
    }
    for (const row of step.row.path) row.steps.push(now);
  }

  // Points computed for each one that is needed, if both are known.
  static ratio(func) {
    const needed = func.needed && product(func.needed[1]);
    return needed && func.computed !== null ? func.computed / needed : null;
  }
}

// All that is true of a cell at a step.
function stateOf(cell, now) {
  const state = {computed: 0, updates: 0, isStored: false, value: null};
  for (const value of cell.values) {
    if (value.start > now) break;
    if (value.start >= 0) state[value.isUpdate ? "updates" : "computed"] += 1;
    if (value.start === now) state.isStored = true;
    if (now < value.end) state.value = value;
  }
  state.loads = countUpTo(cell.loads, now);
  state.isLoaded = cell.loads[state.loads - 1] === now;
  // What an abridged replay loads may have been stored in an iteration that it leaves out.
  state.isHeld = state.value !== null || (cell.func.hasGaps && state.isLoaded);
  state.isGone = !state.isHeld && state.computed + state.updates > 0;
  const {needed} = cell.func;
  state.isSpare =
    needed !== null && state.computed + state.updates > 0 && !contains(needed, cell.at);
  return state;
}

function contains([mins, extents], at) {
  return at.every((coordinate, d) => mins[d] <= coordinate && coordinate < mins[d] + extents[d]);
}

// The name of one cell, or the coordinates that several have in each dimension.
function cellsText(cells) {
  const {func, at, part} = cells[0];
  const sides = at.map((_, d) => runsText(cells.map(cell => cell.at[d])));
  const isOnePart = func.types.length > 1 && cells.every(cell => cell.part === part);
  return `${func.name}[${sides.join(", ") || "()"}]${isOnePart ? `[${part}]` : ""}`;
}
