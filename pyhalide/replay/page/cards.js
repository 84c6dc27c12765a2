// A card for each Func, with its planes of cells. Only those in sight are painted.

const CELL_SIZES = [24, 20, 17, 15, 13, 12, 11, 10]; // pixels: the first at which all cards fit

class Cards {
  constructor(replay, goToNext) {
    this.replay = replay;
    this.goToNext = goToNext;
    this.pane = byId("cards");
    this.now = 0;
    this.zoom = 1;
    this.working = undefined; // the Func of the step
    this.atWork = undefined; // the Funcs that are shown, unless all are
    this.planes = new Map(); // by canvas
    this.inSight = new Set();
    this.watcher = new IntersectionObserver(
      changes => {
        for (const {target, isIntersecting} of changes) {
          this.inSight[isIntersecting ? "add" : "delete"](target);
          if (isIntersecting) this.paint(target);
        }
      },
      {root: this.pane, rootMargin: "200px"},
    );
    this.cards = new Map(replay.funcs.map(func => [func, this.card(func)]));
    this.pane.append(...this.cards.values());
    new ResizeObserver(() => this.fit()).observe(this.pane);
    this.fit();
  }

  card(func) {
    const layout = new Layout(func, this.replay);
    const title = element("h3", "", func.name, element("span", "", `[${func.args.join(", ")}]`));
    const facts = factsOf(func, layout).map(fact => element("p", "", fact));
    const card = element("div", `card ${func.role}`, title, ...facts);
    card.classList.toggle(
      "faulty",
      this.replay.faults.some(fault => fault.func === func),
    );
    const lineOf = plane => (layout.rank > 2 ? `${plane.part}:${plane.outer.slice(1)}` : "");
    for (const planes of groupBy(layout.planes, lineOf).values()) {
      card.append(element("div", "planes", ...planes.map(plane => this.figure(layout, plane))));
    }
    return card;
  }

  figure(layout, plane) {
    const {func} = layout;
    const labels = plane.outer.map((at, d) => `${func.args[d + 2]}=${at}`);
    if (func.types.length > 1) labels.unshift(`[${plane.part}]`);
    const canvas = element("canvas");
    const shown = {layout, plane, label: labels.join(" "), caption: element("figcaption")};
    shown.caption.textContent = shown.label;
    canvas.setAttribute("role", "img");
    canvas.setAttribute("aria-label", `${func.name} ${shown.label}`.trim());
    canvas.onpointermove = event => this.showTip(shown, event);
    canvas.onpointerleave = () => {
      byId("tip").hidden = true;
    };
    canvas.onclick = event => {
      const {values = [], loads = []} = cellUnder(shown, event) ?? {};
      const steps = [...values.map(value => value.start), ...loads].filter(step => step >= 0);
      this.goToNext(steps.sort((a, b) => a - b));
      this.showTip(shown, event);
    };
    this.planes.set(canvas, shown);
    this.watcher.observe(canvas);
    return element("figure", "", shown.caption, canvas);
  }

  zoomBy(factor) {
    this.zoom = clamp(this.zoom * factor, 1 / 4, 8);
    this.fit();
  }

  // All Funcs have cells of one size, but for those that would then not fit even on their own.
  fit() {
    const {pane} = this;
    const scrolled = pane.scrollTop;
    const room = Math.min(pane.offsetWidth, pane.offsetHeight) - 80;
    const resize = (wanted, zoom) => {
      for (const [canvas, shown] of this.planes) {
        const {columns, lines, planes} = shown.layout;
        const most = room / Math.max(columns, lines, Math.sqrt(columns * lines * planes.length));
        shown.painter = new Painter(
          shown.layout,
          Math.ceil(clamp(Math.floor(most), 2, wanted) * zoom),
        );
        canvas.style.width = `${shown.painter.width}px`;
        canvas.style.height = `${shown.painter.height}px`;
      }
      return pane.scrollHeight <= pane.clientHeight;
    };
    resize(CELL_SIZES.find(size => resize(size, 1)) ?? CELL_SIZES.at(-1), this.zoom);
    pane.scrollTop = scrolled;
    this.repaint();
  }

  // With `isFocused`, it hides the Funcs that the outermost production around the step leaves alone.
  show(now, isFocused) {
    const step = this.replay.steps[now];
    const [working, atWork] = [step?.row.func, isFocused ? step?.row.path[0].atWork : undefined];
    const hasOtherCards = atWork !== this.atWork;
    this.now = now;
    for (const [func, card] of this.cards) {
      card.hidden = atWork !== undefined && !atWork.has(func) && !card.matches(".faulty");
      card.classList.toggle("now", func === working);
    }
    if (hasOtherCards) this.fit();
    else this.repaint();
    if (working && (hasOtherCards || (working !== this.working && !this.isInSight(working))))
      this.reveal(working);
    [this.working, this.atWork] = [working, atWork];
  }

  isInSight(func) {
    const [{offsetTop, offsetHeight}, {scrollTop, clientHeight}] = [
      this.cards.get(func),
      this.pane,
    ];
    const middle = offsetTop + offsetHeight / 2;
    return scrollTop < middle && middle < scrollTop + clientHeight;
  }

  reveal(func) {
    reveal(this.pane, this.cards.get(func));
  }

  repaint() {
    for (const canvas of this.inSight) this.paint(canvas);
  }

  paint(canvas) {
    const {layout, plane, painter, label, caption} = this.planes.get(canvas);
    painter.paint(canvas, plane, this.now);
    if (!layout.rank) {
      const text = plane.cells.map(cell => stateOf(cell, this.now).value?.text)[0];
      caption.textContent = `${label} ${text ? `= ${text}` : "\u00A0"}`;
    }
  }

  showTip(shown, event) {
    const [tip, cell] = [byId("tip"), cellUnder(shown, event)];
    tip.hidden = !cell;
    if (!cell) return;
    const faults = shown.plane.faults.filter(fault => `${fault.at}` === `${cell.at}`);
    tip.textContent = [...describe(cell, this.now), ...faults.map(fault => `\n${fault.text}`)].join(
      "\n",
    );
    tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight - 4)}px`;
  }
}

function cellUnder({layout: {func}, plane, painter}, event) {
  const at = painter.coordinatesAt(plane, event.offsetX, event.offsetY);
  const untouched = {func, part: plane.part, at, values: [], loads: []};
  return at && (plane.cells.find(cell => `${cell.at}` === `${at}`) ?? untouched);
}

function* describe(cell, now) {
  const {func} = cell;
  const state = stateOf(cell, now);
  yield cellsText([cell]) + (state.value?.text ? ` = ${state.value.text}` : "");
  if (state.isStored) yield func.role === "inlined" ? "evaluated now" : "stored now";
  if (state.isLoaded) yield state.isHeld ? "loaded now" : "loaded now, but it holds nothing";
  if (state.isGone && !state.isStored) yield "not kept";
  const counts = [
    ["computed", state.computed],
    ["updated", state.updates],
    ["loaded", state.loads],
  ];
  const history = counts
    .filter(([, count]) => count)
    .map(([verb, count]) => `${verb} ${counted(count, "time")}`);
  yield history.join(", ") || "untouched so far";
  if (state.isSpare) yield "the algorithm never needs it";
  if (func.buffer && !contains(func.buffer, cell.at)) yield "outside the buffer";
}

function factsOf(func, layout) {
  const folds = func.rows.find(row => row.folds)?.folds ?? [];
  const kind = [
    func.types.length > 1 ? `(${func.types.join(", ")})` : func.types[0],
    ...(func.role === "stored" ? [] : [func.role]),
    ...folds.flatMap((fold, d) => (fold ? [`slot ${func.args[d]} % ${fold}`] : [])),
  ];
  const facts = [kind.join(" · ")];
  if (func.role === "input") facts.push(func.buffer[1].join(" × ") || "one cell");
  if (func.isUnlit) facts.push("not drawn: data decides where it is read");
  if (func.computed !== null) {
    const needed = func.needed ? `, ${grouped(product(func.needed[1]))} needed` : "";
    facts.push(`${grouped(func.computed)} computed${needed}`);
  }
  if (layout.planesLeftOut) facts.push(`${counted(layout.planesLeftOut, "more plane")} not drawn`);
  return facts;
}
