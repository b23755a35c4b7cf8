// The list of suggested products below the search box.

const MAX_SUGGESTION_COUNT = 8;

/** The listed products, and the index of the one that Enter selects. An empty list is closed. */
let suggestions = { productIds: [], highlightedIndex: 0 };

/**
 * @param {View} view
 * @param {(productId: number) => void} onSelect Called when a suggestion is clicked.
 * @param {number} highlightedIndex It wraps around, so -1 is the last suggestion.
 */
function openSuggestions(view, onSelect, highlightedIndex = 0) {
  const productIds = selectSuggestedProducts(view);
  if (productIds.length === 0) {
    closeSuggestions();
    return;
  }

  suggestions = { productIds, highlightedIndex: (highlightedIndex + productIds.length) % productIds.length };
  const options = productIds.map((productId, index) => {
    const attributes = {
      id: `suggestion-${index}`,
      role: "option",
      "aria-selected": String(index === suggestions.highlightedIndex),
      onclick: () => onSelect(productId),
    };
    const ruleCountText = pluralize(countRulesInVisibleSegments(view, productId), "rule");
    const ruleCountElement = createElement("span", { class: "muted" }, ruleCountText);
    return createElement("li", attributes, createProductElement(productId), ruleCountElement);
  });
  drawSuggestions(options);
}

function closeSuggestions() {
  suggestions = { productIds: [], highlightedIndex: 0 };
  drawSuggestions([]);
}

function areSuggestionsOpen() {
  return suggestions.productIds.length > 0;
}

/** Returns the exact matches of the query of `view`, followed by the matches with the most rules. */
function selectSuggestedProducts(view) {
  if (!view.searchResult) {
    return [];
  }
  const { matchingIds, exactIds } = view.searchResult;
  const topMatchingIds = matchingIds
    .map((productId) => ({ productId, ruleCount: countRulesInVisibleSegments(view, productId) }))
    .sort((a, b) => b.ruleCount - a.ruleCount)
    .slice(0, MAX_SUGGESTION_COUNT)
    .map((match) => match.productId);
  return [...new Set([...exactIds, ...topMatchingIds])].slice(0, MAX_SUGGESTION_COUNT);
}

function countRulesInVisibleSegments(view, productId) {
  return view.segmentIds.reduce((sum, segmentId) => sum + getSelectedRuleCount(productId, segmentId), 0);
}

/** Shows the list items `options`, and updates the ARIA state of the search box. */
function drawSuggestions(options) {
  const isOpen = areSuggestionsOpen();
  setContent("suggestions", options);
  getElement("suggestions").hidden = !isOpen;
  const searchBox = getElement("search");
  searchBox.setAttribute("aria-expanded", String(isOpen));
  searchBox.setAttribute("aria-activedescendant", isOpen ? `suggestion-${suggestions.highlightedIndex}` : "");
}
