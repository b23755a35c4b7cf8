// The reader's choices (State), their encoding in the URL's hash, and what the page derives from them (View).

/**
 * @typedef {object} State
 * @property {number[]} keptProductIds The products that stay selected whatever the query is.
 * @property {string} query The text of the search box.
 * @property {number} segmentId
 * @property {number | undefined} comparedSegmentId The segment that is shown beside it, if any.
 * @property {string} sortMeasure Empty for the order from best to worst.
 * @property {number} sortSegmentIndex In a comparison, the segment whose values are sorted: 0 or 1.
 * @property {boolean} isAscending
 * @property {boolean} isPairsFirst Rules with fewer products come first.
 */

/**
 * @typedef {object} View
 * @property {State} state
 * @property {number[]} segmentIds The one or two segments that are shown.
 * @property {boolean} isComparison Two segments are shown.
 * @property {SearchResult | null} searchResult Null if the query is blank.
 * @property {number[]} queriedProductIds The best matches of the query.
 * @property {Set<number>} selectedProductIds The kept products, then the queried products.
 * @property {(number | undefined)[][]} rows For each table row and segment: the rule id, if there is one.
 * @property {number[]} ruleIds The rules of `rows`, in order.
 * @property {number | null} markedRuleId The rule that the reader clicked. It is not part of the URL.
 */

/**
 * @param {string} hash The URL's hash, with its "#". A missing or invalid parameter gets its default.
 * @returns {State}
 */
function parseUrlHash(hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  const parseSegmentId = (name) =>
    segmentIdsBySize.find((segmentId) => String(segmentId) === parameters.get(name));
  const keptProductIds = parameters
    .getAll("product")
    .map((code) => productIdsByCode.get(code))
    .filter((productId) => productId !== undefined);
  // A page with exactly two segments opens on both.
  const isDefaultComparison = !parameters.has("segment") && segmentIdsBySize.length === 2;
  return {
    keptProductIds,
    query: parameters.get("text") ?? "",
    segmentId: parseSegmentId("segment") ?? segmentIdsBySize[0],
    comparedSegmentId: isDefaultComparison ? segmentIdsBySize[1] : parseSegmentId("beside"),
    sortMeasure: hasColumn(parameters.get("order")) ? parameters.get("order") : "",
    sortSegmentIndex: parameters.get("leading") === "1" ? 1 : 0,
    isAscending: parameters.get("ascending") === "true",
    isPairsFirst: parameters.get("pairsFirst") !== "false",
  };
}

/** Returns the URL hash that encodes `state`. Readers bookmark it, so its parameter names must not change. */
function formatUrlHash(state) {
  const parameters = [
    ...state.keptProductIds.map((productId) => ["product", products.codes[productId]]),
    ["text", state.query],
    ["segment", state.segmentId],
    ["beside", state.comparedSegmentId],
    ["order", state.sortMeasure],
    ["leading", state.sortSegmentIndex],
    ["ascending", state.isAscending],
    ["pairsFirst", state.isPairsFirst],
  ];
  const presentParameters = parameters.filter(([, value]) => value !== undefined && value !== "");
  return `#${new URLSearchParams(presentParameters)}`;
}

/**
 * @param {State} state
 * @returns {View} The products and rules that `state` selects, with no rule marked.
 */
function buildView(state) {
  const searchResult = state.query.trim() ? searchProducts(state.query) : null;
  const queriedProductIds = searchResult ? getBestMatches(searchResult) : [];
  const selectedProductIds = new Set([...state.keptProductIds, ...queriedProductIds]);

  const isComparison = state.comparedSegmentId !== undefined && state.comparedSegmentId !== state.segmentId;
  const segmentIds = isComparison ? [state.segmentId, state.comparedSegmentId] : [state.segmentId];

  // A query that matches no product lists no rules. Without a query or a kept product, all are listed.
  const hasProductFilter = searchResult !== null || selectedProductIds.size > 0;
  const productIds = hasProductFilter ? selectedProductIds : products.codes.keys();
  const sortedRuleIds = sortRules(state.sortMeasure, state.isAscending, state.isPairsFirst);
  let ruleIds = filterRules(sortedRuleIds, segmentIds, productIds);

  let rows;
  if (isComparison) {
    rows = pairRulesAcrossSegments(ruleIds, segmentIds, state.sortMeasure ? state.sortSegmentIndex : null);
    ruleIds = rows.flat().filter((ruleId) => ruleId !== undefined);
  } else {
    rows = ruleIds.map((ruleId) => [ruleId]);
  }

  return {
    state,
    segmentIds,
    isComparison,
    searchResult,
    queriedProductIds,
    selectedProductIds,
    rows,
    ruleIds,
    markedRuleId: null,
  };
}
