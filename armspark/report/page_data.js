// Decodes the data that page_data.py embeds in the page, and looks values up in it.
//
// page.py concatenates the scripts into one module, so they share one scope. Products, segments, entries and
// rules are identified by their index in the arrays below. An entry is one product in one segment. Rules are
// ordered from best to worst.

/**
 * @typedef {object} Products Parallel arrays, indexed by product id.
 * @property {string[]} codes The item, as text.
 * @property {(string | null)[]} names The item's label, if it has one.
 */

/**
 * @typedef {object} Segments
 * @property {string[]} names Indexed by segment id. The only segment of an unsegmented run has an empty name.
 * @property {number[]} basketCounts Indexed by segment id.
 * @property {number[]} includedIds The segments that have entries on this page.
 * @property {string} label The names of the segment columns. It is empty if the run has none.
 */

/**
 * @typedef {object} Entries Parallel arrays, indexed by entry id.
 * @property {number[]} productIds
 * @property {number[]} segmentIds
 * @property {number[]} ruleCounts Selected rules that contain the entry, including those not on this page.
 * @property {Record<string, (number | null)[]>} values By measure: those of freq, customers and value that
 *     the run has for single products.
 */

/**
 * @typedef {object} Rules
 * @property {number[]} entryIds The entries of all rules, concatenated. A rule's antecedent comes first.
 * @property {number[]} sizes By rule id: the number of entries on both sides.
 * @property {number[]} antecedentSizes By rule id.
 * @property {Record<string, (number | string | null)[]>} values By measure, then rule id. An infinite value
 *     is a string.
 * @property {Record<string, {numerator: string[], denominator: string[]}>} formulas By measure, for those
 *     that are not in `values`: the count columns whose products form the quotient.
 */

/**
 * @typedef {object} Trend Counts by span. A span is one period, or several adjacent periods.
 * @property {string[]} spanStarts The first day of each span, as an ISO date.
 * @property {string} spanName The length of a span, such as "month" or "3 days".
 * @property {number[][]} basketCounts By segment id, then span.
 * @property {number[]} itemsetCounts A matrix of itemsets by spans, flattened in row-major order.
 * @property {number[]} itemsetIndices By rule id: the rule's row in that matrix.
 */

/**
 * @typedef {object} Column A numeric column of the rule table.
 * @property {string} measure
 * @property {string} heading
 * @property {string} description
 */

/**
 * @typedef {object} Coverage What the page leaves out. It decides how a missing rule or product is explained.
 * @property {boolean} hasEveryProduct The page has every frequent item of the selected segments.
 * @property {boolean} hasEveryRule The page has every selected rule.
 * @property {boolean} hasRuleFilters The report command filtered by item or by measure.
 * @property {boolean} hasRuleConstraints The job's settings restrict rules beyond support and confidence.
 * @property {boolean} hasOmissions The page's header lists something that the job left out.
 */

/**
 * @typedef {object} PageData
 * @property {Products} products
 * @property {Segments} segments
 * @property {Entries} entries
 * @property {Rules} rules
 * @property {Trend | null} trend
 * @property {Column[]} columns
 * @property {Record<string, string>} numberFormats By measure: a NumberFormat of armspark/measures.py.
 * @property {string} liftMeasure The lift that the page shows: "lift" or "adjusted_lift".
 * @property {Coverage} coverage
 */

/**
 * @param {string} base64Text Gzipped JSON.
 * @returns {Promise<PageData>}
 */
function decodePageData(base64Text) {
  const binaryText = atob(base64Text);
  const bytes = new Uint8Array(binaryText.length);
  for (let index = 0; index < binaryText.length; index++) {
    bytes[index] = binaryText.charCodeAt(index);
  }
  const jsonStream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(jsonStream).json();
}

const pageData = await decodePageData(document.getElementById("data").textContent);
const { products, segments, entries, rules, trend, columns, numberFormats, liftMeasure, coverage } = pageData;

/** The entries of rule r are rules.entryIds from ruleOffsets[r] up to, but excluding, ruleOffsets[r + 1]. */
const ruleOffsets = computeRuleOffsets();
/** By product id: a map from segment id to entry id. */
const entryIdsByProduct = indexEntriesByProduct();
/** By entry id: the number of rules on this page that contain the entry. */
const pageRuleCounts = countPageRulesByEntry();
const productIdsByCode = new Map(products.codes.map((code, productId) => [code, productId]));
/** The page's segments, from the largest basket count down. */
const segmentIdsBySize = [...segments.includedIds].sort(
  (a, b) => segments.basketCounts[b] - segments.basketCounts[a],
);

function computeRuleOffsets() {
  const offsets = [0];
  rules.sizes.forEach((size, ruleId) => offsets.push(offsets[ruleId] + size));
  return offsets;
}

function indexEntriesByProduct() {
  const entryIds = products.codes.map(() => new Map());
  entries.productIds.forEach((productId, entryId) => {
    entryIds[productId].set(entries.segmentIds[entryId], entryId);
  });
  return entryIds;
}

function countPageRulesByEntry() {
  const ruleCounts = new Int32Array(entries.productIds.length);
  for (const entryId of rules.entryIds) {
    ruleCounts[entryId]++;
  }
  return ruleCounts;
}

/** Returns the integers from 0 to `length` - 1. */
function createRange(length) {
  return Array.from({ length }, (_, index) => index);
}

/** Returns the entry of `productId` in `segmentId`, or undefined if the page has none. */
function findEntryId(productId, segmentId) {
  return entryIdsByProduct[productId].get(segmentId);
}

/** Returns the number of selected rules of `productId` in `segmentId`. The page may hold fewer. */
function getSelectedRuleCount(productId, segmentId) {
  return entries.ruleCounts[findEntryId(productId, segmentId)] ?? 0;
}

/** Returns the number of rules of `productId` in `segmentId` that are on this page. */
function getPageRuleCount(productId, segmentId) {
  return pageRuleCounts[findEntryId(productId, segmentId)] ?? 0;
}

/** Returns the segment id of `ruleId`. */
function getRuleSegmentId(ruleId) {
  const firstEntryId = rules.entryIds[ruleOffsets[ruleId]];
  return entries.segmentIds[firstEntryId];
}

/** Returns a new array of the entry ids of `ruleId`, antecedent first. */
function getRuleEntryIds(ruleId) {
  return rules.entryIds.slice(ruleOffsets[ruleId], ruleOffsets[ruleId + 1]);
}

/** Returns the product ids of `ruleId`, antecedent first. */
function getRuleProductIds(ruleId) {
  return getRuleEntryIds(ruleId).map((entryId) => entries.productIds[entryId]);
}

/** Returns two arrays of product ids: the antecedent of `ruleId`, and its consequent. */
function getRuleSides(ruleId) {
  const productIds = getRuleProductIds(ruleId);
  const antecedentSize = rules.antecedentSizes[ruleId];
  return [productIds.slice(0, antecedentSize), productIds.slice(antecedentSize)];
}

/** Returns whether the rule table has a column for `measure`. */
function hasColumn(measure) {
  return columns.some((column) => column.measure === measure);
}

/** Returns the value of `measure` for `ruleId`, or NaN if it is null in the run. */
function getMeasureValue(measure, ruleId) {
  return createMeasureReader(measure)(ruleId);
}

/** Returns getMeasureValue for one `measure`, as a function of the rule id. It is faster over many rules. */
function createMeasureReader(measure) {
  const formula = rules.formulas[measure];
  if (formula) {
    const readNumerator = formula.numerator.map(createCountReader).reduce(multiplyReaders);
    const readDenominator = formula.denominator.map(createCountReader).reduce(multiplyReaders);
    return (ruleId) => readNumerator(ruleId) / readDenominator(ruleId);
  }
  const values = rules.values[measure];
  return (ruleId) => Number(values[ruleId] ?? NaN);
}

/** Returns a function from a rule id to its value of `countColumn`. "baskets" is stored once per segment. */
function createCountReader(countColumn) {
  if (countColumn === "baskets") {
    return (ruleId) => segments.basketCounts[getRuleSegmentId(ruleId)];
  }
  const counts = rules.values[countColumn];
  return (ruleId) => counts[ruleId];
}

function multiplyReaders(readFirst, readSecond) {
  return (ruleId) => readFirst(ruleId) * readSecond(ruleId);
}

/**
 * @param {number} ruleId
 * @returns {{counts: number[], shares: number[]}} By span: the baskets that contain the rule's products, and
 *     their share of the span's baskets. The share is NaN for a span without baskets.
 */
function getRuleTrend(ruleId) {
  const basketCounts = trend.basketCounts[getRuleSegmentId(ruleId)];
  const spanCount = basketCounts.length;
  const start = trend.itemsetIndices[ruleId] * spanCount;
  const counts = trend.itemsetCounts.slice(start, start + spanCount);
  const shares = counts.map((count, spanIndex) => count / basketCounts[spanIndex]);
  return { counts, shares };
}
