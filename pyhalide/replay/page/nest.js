// The loop nest, with the counters of the loops that are running.

class Nest {
  constructor(replay, goToNext) {
    this.pane = byId("nest");
    this.lines = new Map();
    this.lit = [];
    for (const row of replay.rows.slice(1)) {
      const position = element("span", "position");
      const keyword = row.kind === "compute" ? [] : [element("span", "keyword", row.kind)];
      const notes = row.notes.map(note => element("span", "note", note));
      const line = element(
        "div",
        `row ${row.kind}`,
        ...keyword,
        element("span", "text", row.text),
        position,
        ...notes,
      );
      line.style.setProperty("--depth", row.path.length - 1);
      line.classList.toggle("idle", !row.steps.length && !["store", "hoist"].includes(row.kind));
      line.title = [row.text, ...row.notes].join("\n");
      line.onclick = () => goToNext(row.steps);
      this.lines.set(row, {line, position});
      this.pane.append(line);
    }
  }

  show({row, counters}) {
    for (const {line, position} of this.lit) {
      line.classList.remove("around", "now");
      position.textContent = "";
    }
    this.lit = row.path.map(outer => this.lines.get(outer));
    for (const {line} of this.lit) line.classList.add("around");
    row.loops.forEach((loop, n) => {
      this.lines.get(loop).position.textContent = runsText(counters[n]);
    });
    const {line} = this.lines.get(row);
    line.classList.add("now");
    reveal(this.pane, this.lit[0].line);
    reveal(this.pane, line);
  }
}
