// The slider, the keys and the messages. It tells the three panes which step to show.

const MANY_FUNCS = 12; // more than this, and only those at work are shown to begin with
const SECONDS_TO_PLAY = 45; // the first speed is the slowest that takes no longer
const KEYS = `space: play or pause    ← →: a step    shift ← →: to the next statement
Home, End: first and last step    F: to the fault    + -: zoom
Click a Func, a loop or a cell to go to its next step. Point at a cell for its history.`;

class Player {
  constructor(data) {
    const replay = (this.replay = new Replay(data));
    this.last = Math.max(replay.steps.length - 1, 0);
    this.now = 0;
    this.frame = null;
    readColours();
    paintLegend(replay);
    this.cards = new Cards(replay, steps => this.goToNext(steps));
    this.nest = new Nest(replay, steps => this.goToNext(steps));
    this.graph = new Graph(replay, func => {
      this.goToNext(func.steps);
      this.cards.reveal(func);
    });
    this.showMessages(data);
    this.connectControls();
    this.connectKeys();
    this.goTo(0);
    this.goToFault(replay.faults[0]);
  }

  showMessages({notices, kernels, report}) {
    const {faults} = this.replay;
    const folded = (kind, summary, text) =>
      element(
        "details",
        `message ${kind}`,
        element("summary", "", ...summary),
        element("pre", "", text),
      );
    for (const notice of notices) byId("messages").append(element("div", "message notice", notice));
    for (const [summary, table] of kernels)
      byId("messages").append(folded("kernel", [summary], table));
    for (const fault of faults) {
      const button = element("button", "", "Show");
      const place = fault.at
        ? cellsText([
            {...fault, part: 0},
            {...fault, part: 1},
          ])
        : fault.func.name;
      const message = folded("fault", [`${fault.kind} in ${place}`, button], fault.text);
      button.onclick = () => this.goToFault(fault);
      message.open = fault === faults[0];
      byId("messages").append(message);
    }
    const help = element(
      "div",
      "message",
      element("pre", "", [KEYS, report].filter(Boolean).join("\n\n")),
    );
    help.hidden = true;
    byId("messages").append(help);
    byId("help").onclick = () => {
      help.hidden = !help.hidden;
    };
    byId("verdict").textContent = faults.length
      ? counted(faults.length, "fault")
      : report
        ? "no fault found"
        : "not checked";
    byId("verdict").classList.toggle("failed", faults.length > 0);
  }

  connectControls() {
    const speeds = [...byId("speed").options].map(option => option.value);
    const isDark = () => getComputedStyle(document.documentElement).colorScheme === "dark";
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    const recolour = () => {
      readColours();
      paintLegend(this.replay);
      this.cards.repaint();
    };
    byId("speed").value =
      speeds.find(speed => this.last / speed <= SECONDS_TO_PLAY) ?? speeds.at(-1);
    byId("slider").max = this.last;
    byId("slider").oninput = ({target}) => this.goTo(target.valueAsNumber);
    byId("counter").style.minWidth = `${2 * grouped(this.last + 1).length + 3}ch`;
    byId("back").onclick = () => this.goTo(this.now - 1);
    byId("forward").onclick = () => this.goTo(this.now + 1);
    byId("play").onclick = () => this.playOrPause();
    byId("focus").checked = this.replay.funcs.length > MANY_FUNCS;
    byId("focus").onchange = () => this.show(this.now);
    byId("smaller").onclick = () => this.zoom(-1);
    byId("larger").onclick = () => this.zoom(1);
    byId("theme").onclick = () => {
      const {style} = document.documentElement;
      style.colorScheme = (style.colorScheme ? isDark() : prefersDark.matches) ? "light" : "dark";
      recolour();
    };
    prefersDark.addEventListener("change", recolour);
  }

  connectKeys() {
    const move = (by, {shiftKey}) => this.goTo(shiftKey ? this.otherStatement(by) : this.now + by);
    const actions = {
      " ": () => this.playOrPause(),
      ArrowLeft: event => move(-1, event),
      ArrowRight: event => move(1, event),
      Home: () => this.goTo(0),
      End: () => this.goTo(this.last),
      f: () => this.goToFault(this.replay.faults[0]),
      "+": () => this.zoom(1),
      "-": () => this.zoom(-1),
    };
    addEventListener("keydown", event => {
      const {key, target} = event;
      const action = actions[key === "F" ? "f" : key];
      const isTheirs =
        target.matches("select") || (key === " " && target.matches("button, summary, #focus"));
      if (!action || isTheirs || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action(event);
    });
  }

  zoom(direction) {
    this.cards.zoomBy(Math.SQRT2 ** direction);
  }

  otherStatement(by) {
    const {steps} = this.replay;
    let at = this.now;
    while (steps[at] && steps[at].row === steps[this.now].row) at += by;
    return at;
  }

  goTo(step) {
    this.pause();
    this.show(clamp(step, 0, this.last));
  }

  // To the first of some ascending steps that comes after this one, going round at the end.
  goToNext(steps) {
    if (steps.length) this.goTo(steps[countUpTo(steps, this.now) % steps.length]);
  }

  goToFault(fault) {
    if (!fault) return;
    this.goTo(fault.step);
    this.cards.reveal(fault.func);
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    byId("play").textContent = "Play";
  }

  playOrPause() {
    if (this.frame !== null) return this.pause();
    let exact = this.now === this.last ? 0 : this.now;
    let before = null;
    const advance = time => {
      exact += (Math.min(time - (before ?? time), 250) / 1000) * byId("speed").value;
      before = time;
      const step = Math.min(Math.floor(exact), this.last);
      if (step !== this.now) this.show(step);
      if (step === this.last) this.pause();
      else this.frame = requestAnimationFrame(advance);
    };
    byId("play").textContent = "Pause";
    this.frame = requestAnimationFrame(advance);
  }

  show(now) {
    const step = this.replay.steps[now];
    this.now = byId("slider").value = now;
    this.cards.show(now, byId("focus").checked);
    byId("counter").textContent = step ? `${grouped(now + 1)} / ${grouped(this.last + 1)}` : "";
    byId("story").replaceChildren(...(step ? storyOf(step, now) : ["Nothing is computed."]));
    if (!step) return;
    this.graph.show(step);
    this.nest.show(step);
  }
}

// A step in words: what it stores, evaluates and loads, and how many lanes and tasks do so.
function storyOf({row, tasks, lanes, stores, loads}, now) {
  const clause = (kind, verb, cells) => {
    const groups = [...groupBy(cells, cell => cell.func).values()];
    const value = cells.length === 1 && stateOf(cells[0], now).value?.text;
    const names = groups.map(group =>
      element("span", "", cellsText(group), value ? ` = ${value}` : ""),
    );
    return groups.length ? [element("span", `verb ${kind}`, verb), ...names] : [];
  };
  const together = [
    [tasks, "task"],
    [lanes, "lane"],
  ]
    .filter(([count]) => count > 1)
    .map(([count, noun]) => counted(count, noun));
  return [
    ...clause(
      "stored",
      row.stage ? "updates" : "stores",
      stores.filter(cell => cell.func === row.func),
    ),
    ...clause("loaded", "loads", loads),
    ...clause(
      "stored",
      "inlines",
      stores.filter(cell => cell.func !== row.func),
    ),
    element("span", "verb", together.length ? `${together.join(" of ")} at once` : ""),
  ];
}

unpack(byId("data").textContent).then(data => {
  new Player(data);
  document.body.classList.add("ready");
});
