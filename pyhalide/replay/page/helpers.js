// Small things that the other scripts share.

const byId = id => document.getElementById(id);
const grouped = number => number.toLocaleString("en-US");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const product = numbers => numbers.reduce((a, b) => a * b, 1);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

// Some integers as runs, such as "2…5" or "3 & 11", with the middle of a long list left out.
function runsText(numbers) {
  const runs = [];
  for (const number of [...new Set(numbers)].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === number - 1) runs.at(-1)[1] = number;
    else runs.push([number, number]);
  }
  const texts = runs.map(([low, high]) => (low === high ? `${low}` : `${low}…${high}`));
  if (texts.length > 3) texts.splice(2, texts.length - 3, "⋯");
  return texts.join(" & ");
}

// Strings among `children` become text nodes. Nothing on this page is parsed as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) made.append(child);
  return made;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// How many of some ascending numbers are at most `limit`.
function countUpTo(numbers, limit) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Scrolls only `pane`. scrollIntoView would move a notebook around the frame too.
function reveal(pane, child) {
  const margin = Math.min(44, Math.max(0, (pane.clientHeight - child.offsetHeight) / 2));
  const [top, bottom] = [child.offsetTop - margin, child.offsetTop + child.offsetHeight + margin];
  pane.scrollTop = Math.min(top, Math.max(pane.scrollTop, bottom - pane.clientHeight));
}
