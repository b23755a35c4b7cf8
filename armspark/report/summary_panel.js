// Draws the section above the table: a heading, the cards of the selected products, and rules in words.

/** If the query matches more products, they get no cards. */
const MAX_QUERIED_CARD_COUNT = 4;
const MAX_SEGMENT_LINK_COUNT = 5;
const MAX_SENTENCE_COUNT = 4;
/** The sentences are chosen among this many rules from the start of the list. */
const SENTENCE_CANDIDATE_COUNT = 200;

/**
 * @param {View} view
 * @param {(changes: Partial<State>) => void} onChange Called when a button on a card is clicked.
 */
function drawSummaryPanel(view, onChange) {
  setContent("subject", describeSelection(view), describeVisibleSegments(view));

  const cardProductIds = hasManyMatches(view) ? view.state.keptProductIds : [...view.selectedProductIds];
  const cards = cardProductIds.map((productId) => createProductCard(view, productId, onChange));
  setContent("products", cards);

  const emptyResultMessage = describeEmptyResult(view);
  getElement("nothing").hidden = !emptyResultMessage;
  setContent("nothing", emptyResultMessage);

  const sentences = selectSentenceRules(view.ruleIds).map((ruleId) =>
    createElement("li", {}, createRuleSentence(view, ruleId)),
  );
  setContent("sentences", sentences);
}

function hasManyMatches(view) {
  return view.queriedProductIds.length > MAX_QUERIED_CARD_COUNT;
}

function describeSelection(view) {
  if (view.selectedProductIds.size === 0) {
    return view.searchResult ? "No such product" : "What stands out";
  }
  if (hasManyMatches(view)) {
    const productCountText = pluralize(view.queriedProductIds.length, "product");
    const matches = `${productCountText} matching “${view.state.query.trim()}”`;
    return view.state.keptProductIds.length > 0 ? `Your products and the ${matches}` : `The ${matches}`;
  }
  return view.selectedProductIds.size > 1 ? "Your products" : "Your product";
}

/** Returns a phrase such as " in north (6 baskets)" for `view`, or "" if the run has no segments. */
function describeVisibleSegments(view) {
  return segments.label ? ` in ${view.segmentIds.map(formatSegmentWithSize).join(" and ")}` : "";
}

/** Says why `view` has no product or no rule. Returns "" if it has both, or if the cards give the reason. */
function describeEmptyResult(view) {
  if (view.searchResult && view.queriedProductIds.length === 0) {
    return `No product on this page matches “${view.state.query.trim()}”. ${describeMissingProduct()}`;
  }
  const hasCardForEachProduct = view.selectedProductIds.size > 0 && !hasManyMatches(view);
  if (view.ruleIds.length === 0 && !hasCardForEachProduct) {
    return `This page has no rule for that${describeVisibleSegments(view)}.`;
  }
  return "";
}

function describeMissingProduct() {
  if (!coverage.hasEveryProduct) {
    return "The page has no room for every product.";
  }
  const otherReason = coverage.hasOmissions ? ", or for a reason at the top" : "";
  return `Check the spelling. A product is not here if it was bought too rarely${otherReason}.`;
}

/** Returns the first few of `ruleIds`, skipping a rule whose itemset an earlier rule has. */
function selectSentenceRules(ruleIds) {
  const ruleIdsByItemset = new Map();
  for (const ruleId of ruleIds.slice(0, SENTENCE_CANDIDATE_COUNT)) {
    const itemsetKey = getRuleEntryIds(ruleId).sort().join();
    if (!ruleIdsByItemset.has(itemsetKey)) {
      ruleIdsByItemset.set(itemsetKey, ruleId);
    }
    if (ruleIdsByItemset.size === MAX_SENTENCE_COUNT) {
      break;
    }
  }
  return [...ruleIdsByItemset.values()];
}

/** Returns the changes to `state` that keep `productId` selected and clear the search box. */
function buildKeepProductChanges(state, productId) {
  return { keptProductIds: [...new Set([...state.keptProductIds, productId])], query: "" };
}

function createProductCard(view, productId, onChange) {
  const descriptions = view.segmentIds.map((segmentId) =>
    createElement("p", {}, formatSegmentPrefix(view, segmentId), describeProduct(productId, segmentId)),
  );
  return createElement(
    "div",
    { class: "product" },
    createKeepButton(view.state, productId, onChange),
    createProductElement(productId, "b"),
    descriptions,
    createSegmentLinks(view, productId, onChange),
  );
}

/** Creates the button that adds `productId` to the kept products of `state`, or removes it. */
function createKeepButton(state, productId, onChange) {
  if (state.keptProductIds.includes(productId)) {
    const keptProductIds = state.keptProductIds.filter((keptId) => keptId !== productId);
    return createElement("button", { class: "plain", onclick: () => onChange({ keptProductIds }) }, "Remove");
  }
  const onclick = () => onChange(buildKeepProductChanges(state, productId));
  return createElement("button", { class: "plain", onclick }, "Keep");
}

/** Creates links to the segments outside `view` in which `productId` has rules, or returns null. */
function createSegmentLinks(view, productId, onChange) {
  const otherSegmentIds = segmentIdsBySize.filter(
    (segmentId) => !view.segmentIds.includes(segmentId) && getSelectedRuleCount(productId, segmentId) > 0,
  );
  if (otherSegmentIds.length === 0) {
    return null;
  }

  const nodes = [];
  for (const segmentId of otherSegmentIds.slice(0, MAX_SEGMENT_LINK_COUNT)) {
    if (nodes.length > 0) {
      nodes.push(", ");
    }
    const onclick = () => onChange({ segmentId });
    nodes.push(createElement("button", { class: "plain", onclick }, segments.names[segmentId]));
  }
  if (otherSegmentIds.length > MAX_SEGMENT_LINK_COUNT) {
    nodes.push(` and ${formatInteger(otherSegmentIds.length - MAX_SEGMENT_LINK_COUNT)} more`);
  }
  return createElement("p", { class: "action" }, "It also has rules in ", nodes, ".");
}
