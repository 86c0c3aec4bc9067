// The page reads well without this script. It adds the links that save figures, and sorts and filters tables.

for (const figure of document.querySelectorAll("figure")) {
  const link = figure.querySelector("a");
  const drawing = new XMLSerializer().serializeToString(figure.querySelector("svg"));
  link.href = URL.createObjectURL(new Blob([drawing], { type: "image/svg+xml" }));
  link.hidden = false;
}

// The number that a text starts with, as in "1,204 ± 31" or "12%". NaN if there is none.
const numberIn = (text) => parseFloat(text.replaceAll(",", ""));
const alphabet = new Intl.Collator("en", { numeric: true });

function sortBy(table, heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const entries = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    return { row, text, number: numberIn(text) };
  });
  // Whatever is no number comes last, in both directions.
  entries.sort(
    (a, b) =>
      isNaN(a.number) - isNaN(b.number) ||
      direction * (isNaN(a.number) ? alphabet.compare(a.text, b.text) : a.number - b.number),
  );
  table.tBodies[0].replaceChildren(...entries.map((entry) => entry.row));
}

// A term is a piece of text, or a comparison with a column such as max_depth=4 or folds>2.
function testFor(term, names) {
  const [, name, sign, wanted] = term.match(/^(.+?)(<=|>=|=|<|>)(.+)$/) ?? [];
  const column = names.indexOf(name);
  if (column < 0) return (texts) => texts.some((text) => text.includes(term));
  return (texts) => {
    const difference = numberIn(texts[column]) - numberIn(wanted);
    const equal = difference === 0 || texts[column] === wanted;
    return (sign.includes("=") && equal) || (sign[0] === "<" && difference < 0) || (sign[0] === ">" && difference > 0);
  };
}

function filter(table, query, count) {
  const textsOf = (row) => [...row.cells].map((cell) => cell.textContent.trim().toLowerCase());
  const terms = query.toLowerCase().replace(/\s*([<>=]+)\s*/g, "$1").split(/\s+/);
  const tests = terms.map((term) => testFor(term, textsOf(table.tHead.rows[0])));
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) {
    const texts = textsOf(row);
    row.hidden = !tests.every((test) => test(texts));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  count.textContent = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
}

for (const listing of document.querySelectorAll(".sortable")) {
  const [table, input, count] = ["table", "input", "output"].map((name) => listing.querySelector(name));
  for (const heading of table.tHead.rows[0].cells) heading.onclick = () => sortBy(table, heading);
  input.oninput = () => filter(table, input.value, count);
  input.parentNode.hidden = false;
}

// On a phone, a table that is too wide becomes a list, with each value beside its column's name.
const phone = matchMedia("screen and (max-width: 40rem)");
function stackWideTables() {
  for (const table of document.querySelectorAll("table:not(.facts, .stacked)")) {
    if (!phone.matches || table.offsetWidth <= table.parentNode.clientWidth) continue;
    const names = [...table.tHead.rows[0].cells].map((heading) => heading.textContent.trim());
    for (const cell of table.querySelectorAll("td")) cell.dataset.name = names[cell.cellIndex];
    table.classList.add("stacked");
  }
}
phone.onchange = stackWideTables;
stackWideTables();
