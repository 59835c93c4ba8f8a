// Sorts and filters the selection list. Cells are set as text, so an identifier can never become markup.
const list = JSON.parse(document.getElementById("animals").textContent);
const table = document.getElementById("selection");
const candidates = document.getElementById("candidates");
const more = document.getElementById("more");
const PAGE = 25;
const state = { column: 1, descending: true, shown: PAGE };

function add(parent, tag, text, numeric) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.classList.toggle("number", Boolean(numeric));
  return element;
}

// A filter is a whole value, several with commas between them, or a comparison such as >0.3.
function matcher(text) {
  const comparison = text.match(/^([<>])(=?)\s*(.+)$/);
  if (!comparison) {
    const wanted = [text, ...text.split(",")].map((word) => word.trim().toLowerCase());
    return (cell) => wanted.includes(cell.toLowerCase());
  }
  const [, side, equal, limit] = comparison;
  return (cell) => {
    const order = isNaN(cell - limit) ? cell.localeCompare(limit) : cell - limit;
    return cell !== "" && ((side === ">" ? order > 0 : order < 0) || (equal !== "" && order === 0));
  };
}

const [titles, boxes] = [table.tHead.insertRow(), table.tHead.insertRow()];
add(titles, "th", "Rank", true);
add(boxes, "td", "");
const filters = list.columns.map((column, k) => {
  add(add(titles, "th", "", column.numeric), "button", column.name).onclick = () => {
    state.descending = state.column === k ? !state.descending : column.numeric;
    state.column = k;
    draw();
  };
  const input = add(add(boxes, "td", ""), "input", "");
  input.setAttribute("aria-label", "Filter " + column.name);
  input.placeholder = "filter";
  input.oninput = draw;
  return input;
});

function draw() {
  let rows = [...list.is_parent.keys()].filter((row) => !(candidates.checked && list.is_parent[row]));
  filters.forEach((input, k) => {
    const text = input.value.trim();
    const matches = matcher(text);
    rows = text === "" ? rows : rows.filter((row) => matches(list.columns[k].cells[row]));
  });
  const { cells, numeric } = list.columns[state.column];
  const words = new Intl.Collator(undefined, { numeric: true });
  rows.sort((a, b) => {
    const order = numeric ? cells[a] - cells[b] : words.compare(cells[a], cells[b]);
    return (cells[a] === "") - (cells[b] === "") || (state.descending ? -order : order);
  });
  table.tBodies[0].replaceChildren();
  rows.slice(0, state.shown).forEach((row, rank) => {
    const line = table.tBodies[0].insertRow();
    add(line, "td", rank + 1, true);
    list.columns.forEach((column) => add(line, "td", column.cells[row], column.numeric));
  });
  [...titles.cells].forEach((cell, k) => {
    const direction = state.descending ? "descending" : "ascending";
    cell.setAttribute("aria-sort", k === state.column + 1 ? direction : "none");
  });
  const counts = [Math.min(state.shown, rows.length), rows.length].map((n) => n.toLocaleString("en"));
  document.getElementById("count").textContent = `Showing ${counts[0]} of ${counts[1]} animals.`;
  more.hidden = state.shown >= rows.length;
}

candidates.onchange = draw;
more.onclick = () => {
  state.shown *= 4;
  draw();
};
draw();
