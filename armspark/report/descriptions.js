// Describes products and rules in sentences. The text is for a category manager, and has no jargon.

/** Creates an element that shows the name of `productId`, followed by its code if the two differ. */
function createProductElement(productId, tagName = "span", attributes = {}) {
  const name = getProductName(productId);
  const code = products.codes[productId];
  const element = createElement(tagName, attributes, createElement("bdi", {}, name));
  if (name !== code) {
    element.append(" ", createElement("bdi", { class: "code" }, code));
  }
  return element;
}

/** Returns the nodes that list `productIds`, as in "A, B and C". */
function createProductList(productIds) {
  const nodes = [];
  productIds.forEach((productId, index) => {
    if (index > 0) {
      nodes.push(index === productIds.length - 1 ? " and " : ", ");
    }
    nodes.push(createProductElement(productId, "b"));
  });
  return nodes;
}

/** Returns the name of `segmentId` and a colon if `view` compares two segments, and otherwise "". */
function formatSegmentPrefix(view, segmentId) {
  return view.isComparison ? `${segments.names[segmentId]}: ` : "";
}

/** Creates an element that states `ruleId` in words, for `view`. */
function createRuleSentence(view, ruleId) {
  const [antecedent, consequent] = getRuleSides(ruleId);
  return createElement(
    "span",
    {},
    formatSegmentPrefix(view, getRuleSegmentId(ruleId)),
    `${formatRuleMeasure("confidence", ruleId)} of baskets with `,
    createProductList(antecedent),
    " also hold ",
    createProductList(consequent),
    ". ",
    createElement("span", { class: "muted" }, `${describeLift(ruleId)}. ${describeRuleSales(ruleId)}.`),
  );
}

function describeLift(ruleId) {
  const lift = getMeasureValue(liftMeasure, ruleId);
  if (lift === Infinity) {
    return "No other basket of that size does";
  }
  const baseline = liftMeasure === "lift" ? "the usual rate" : "the usual rate for baskets of that size";
  return `That is ${formatMeasure(liftMeasure, lift)} times ${baseline}`;
}

function describeRuleSales(ruleId) {
  const customerCount = hasColumn("customers") ? getMeasureValue("customers", ruleId) : null;
  const salesValue = hasColumn("value") ? getMeasureValue("value", ruleId) : null;
  return `Seen in ${describeSales(getMeasureValue("freq", ruleId), customerCount, salesValue)}`;
}

/**
 * @param {number} basketCount
 * @param {number | null} customerCount Null if the run has no customers.
 * @param {number | null} salesValue Null if the run has no values.
 * @returns {string} Such as "2 baskets of 1 customer, with sales of 5.00".
 */
function describeSales(basketCount, customerCount, salesValue) {
  let text = pluralize(basketCount, "basket");
  if (customerCount !== null) {
    text += ` of ${pluralize(customerCount, "customer")}`;
  }
  if (salesValue !== null) {
    text += `, with sales of ${formatMeasure("value", salesValue)}`;
  }
  return text;
}

/** Describes the sales and the number of rules of `productId` in `segmentId`. */
function describeProduct(productId, segmentId) {
  const entryId = findEntryId(productId, segmentId);
  if (entryId === undefined) {
    return coverage.hasEveryProduct ? "Bought too rarely to have a rule." : "No rule on this page.";
  }
  const getEntryValue = (measure) => entries.values[measure]?.[entryId] ?? null;
  const basketCount = getEntryValue("freq");
  if (basketCount === null) {
    return describeEntryRules(entryId);
  }
  const sales = describeSales(basketCount, getEntryValue("customers"), getEntryValue("value"));
  return `In ${sales}. ${describeEntryRules(entryId)}`;
}

/** Says how many rules `entryId` has and how many of them are on this page, or why it has none. */
function describeEntryRules(entryId) {
  const selectedCount = entries.ruleCounts[entryId];
  if (selectedCount === 0) {
    return coverage.hasRuleFilters || coverage.hasRuleConstraints
      ? "It has no rule of the kind that is named at the top."
      : "It has no rule: nothing is bought with it both often and reliably enough.";
  }

  let text = pluralize(selectedCount, "rule");
  if (coverage.hasRuleFilters) {
    text += " within this page's filter";
  }
  const pageCount = pageRuleCounts[entryId];
  if (pageCount === 0) {
    text += ", for which this page has no room";
  } else if (pageCount < selectedCount) {
    const omittedCount = selectedCount - pageCount;
    text += `: this page holds ${formatInteger(pageCount)}`;
    text += `, and there are ${formatInteger(omittedCount)} more`;
  }
  return `${text}.`;
}
