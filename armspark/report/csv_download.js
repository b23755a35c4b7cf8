// Downloads the listed rules as CSV in which no cell is a formula.

/** Text that a spreadsheet would evaluate. */
const FORMULA_PATTERN = /^\s*[=+\-@]/;
/** Text that a spreadsheet would convert to a number or a date. */
const NUMBER_OR_DATE_PATTERN = /^[\d\s.,:/%e-]*\d[\d\s.,:/%e-]*$/i;
/** In a locale that separates cells by semicolons, a formula could start after one. */
const SEMICOLON_BEFORE_FORMULA_PATTERN = /;(?=[\s"]*[=+\-@])/g;
/** Without it, Excel decodes the file with the local code page. */
const BYTE_ORDER_MARK = "\ufeff";
const CSV_DECIMAL_COUNT = 4;
const OBJECT_URL_LIFETIME_MS = 60_000;

/** Saves the rules `ruleIds` as rules.csv. */
function downloadRulesAsCsv(ruleIds) {
  const measureReaders = columns.map((column) => createMeasureReader(column.measure));
  const rows = [buildCsvHeader(), ...ruleIds.map((ruleId) => buildCsvRow(ruleId, measureReaders))];
  const text = rows.map((cells) => cells.join(",")).join("\r\n");
  const url = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, text, "\r\n"], { type: "text/csv" }));
  createElement("a", { href: url, download: "rules.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_LIFETIME_MS);
}

function buildCsvHeader() {
  const headings = segments.label ? [segments.label] : [];
  headings.push("Baskets with", "Baskets with: codes", "Also hold", "Also hold: codes");
  headings.push(...columns.map((column) => column.heading));
  if (trend) {
    headings.push(...trend.spanStarts.map((spanStart) => `Baskets from ${spanStart}`));
  }
  return headings.map(encodeTextCell);
}

function buildCsvRow(ruleId, measureReaders) {
  const cells = [];
  if (segments.label) {
    cells.push(encodeTextCell(segments.names[getRuleSegmentId(ruleId)]));
  }
  for (const productIds of getRuleSides(ruleId)) {
    const names = productIds.map(getProductName).join(" + ");
    // After the bracket of a JSON array, a spreadsheet leaves a code such as 007 unchanged.
    const codes = JSON.stringify(productIds.map((productId) => products.codes[productId]));
    cells.push(encodeTextCell(names), encodeTextCell(codes));
  }
  for (const readValue of measureReaders) {
    cells.push(encodeNumberCell(readValue(ruleId)));
  }
  if (trend) {
    cells.push(...getRuleTrend(ruleId).counts.map(String));
  }
  return cells;
}

/** Quotes `text`, with an apostrophe wherever a spreadsheet would otherwise not read it as text. */
function encodeTextCell(text) {
  const needsApostrophe = FORMULA_PATTERN.test(text) || NUMBER_OR_DATE_PATTERN.test(text);
  const prefixedText = needsApostrophe ? `'${text}` : text;
  const escapedText = prefixedText.replace(SEMICOLON_BEFORE_FORMULA_PATTERN, ";'").replaceAll('"', '""');
  return `"${escapedText}"`;
}

/** Rounds `value`, unless it would become 0. Infinity is "inf", and any other non-finite value is empty. */
function encodeNumberCell(value) {
  if (!Number.isFinite(value)) {
    return value === Infinity ? "inf" : "";
  }
  const roundedValue = Number(value.toFixed(CSV_DECIMAL_COUNT));
  return String(roundedValue === 0 ? value : roundedValue);
}
