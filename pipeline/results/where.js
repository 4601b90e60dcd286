// The table's filter: conditions as `kernelbed show --where` takes them, and plain words, with spaces between.
const CONDITION = /^(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.*)$/s;
const ORDERINGS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };

const asNumber = (value) =>
  (value === null || value === "" ? NaN : Number(value.replace?.(/inf$/, "Infinity") ?? value));

function findColumn(name) {
  const found = columns.has(name) ? [name] : [...columns.keys()].filter((column) => data.shortNames[column] === name);
  if (found.length > 1) throw new Error(`${name} could be ${found.join(" or ")}. Give the full name.`);
  if (!found.length) throw new Error(`These results have no column ${name}.`);
  return found[0];
}

function matcher(wanted) {
  const escaped = wanted.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
  const pattern = wanted.includes("*") ? escaped.replaceAll("\\?", ".").replace(/\*+/g, ".*") : escaped;
  const whole = new RegExp(`^${pattern}$`, "is");
  return (value) => whole.test(value ?? "") || (typeof value !== "string" && asNumber(value) === asNumber(wanted));
}

function conditionTest(name, relation, wanted) {
  const column = findColumn(name);
  if (relation in ORDERINGS) {
    if (Number.isNaN(asNumber(wanted))) throw new Error(`${relation} needs a number.`);
    return (row) => ORDERINGS[relation](asNumber(cell(column, row)), asNumber(wanted));
  }
  const choices = [wanted, ...wanted.split(",")].map((choice) => matcher(choice.trim()));
  return (row) => choices.some((matches) => matches(cell(column, row))) === (relation !== "!=");
}

function wordTest(word) {
  const has = (text) => String(text ?? "").toLowerCase().includes(word.toLowerCase());
  return (row) => data.table.some(({ cells }) => has(cells[row]))
    || ["case", "kernel", "name", "message", "warnings"].some((name) => has(cell(name, row)));
}

function filterRows(rows, text) {
  // Quotes hold a value with spaces together, as in a shell; so does a sign or a comma beside the space.
  const terms = text.match(/(?:'[^']*'|"[^"]*"|\s*[<>=!,]+\s*|\S)+/g) ?? [];
  const tests = terms.filter((term) => term !== "--where").map((quoted) => {
    const term = quoted.replace(/(['"])(.*?)\1/g, "$2").trim();
    const condition = term.match(CONDITION);
    return condition ? conditionTest(...condition.slice(1)) : wordTest(term);
  });
  return rows.filter((row) => tests.every((test) => test(row)));
}
