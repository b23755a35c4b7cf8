// Handles the reader's input, and starts the page. Each change of the state redraws everything.

const INITIAL_ROW_LIMIT = 15;
const ROW_LIMIT_INCREMENT = 100;
/** About 300 sheets. Many more rows would stall the browser. */
const MAX_PRINTED_ROW_COUNT = 5000;
/** Browsers limit how often the URL may change, so typing updates it only after a pause of this length. */
const URL_UPDATE_DELAY_MS = 200;
const HIGHLIGHT_STEPS_BY_KEY = { ArrowDown: 1, ArrowUp: -1 };

/** @type {View} What the page shows now. */
let currentView;
/** The number of table rows on the screen. "Show more" raises it. */
let rowLimit = INITIAL_ROW_LIMIT;
/** The timer of the pending URL update, if there is one. */
let urlUpdateTimer;

/** Draws the page for `state`, and cancels a pending update of the URL. */
function showState(state) {
  clearTimeout(urlUpdateTimer);
  currentView = buildView(state);
  rowLimit = INITIAL_ROW_LIMIT;

  drawControls();
  drawSummaryPanel(currentView, changeState);
  const hasRules = currentView.ruleIds.length > 0;
  for (const section of document.querySelectorAll(".with-rules")) {
    section.hidden = !hasRules;
  }
  if (hasRules) {
    drawRuleSections();
  }
}

function restoreStateFromUrl() {
  showState(parseUrlHash(location.hash));
  closeSuggestions();
}

/** Applies `changes`, a part of a State, as one history entry that the Back button undoes. */
function changeState(changes) {
  showState({ ...currentView.state, ...changes });
  closeSuggestions();
  history.pushState(null, "", formatUrlHash(currentView.state));
}

function drawControls() {
  const { state, segmentIds } = currentView;
  const searchBox = getElement("search");
  // Assigning the value while the reader types would move the cursor.
  if (searchBox.value !== state.query) {
    searchBox.value = state.query;
  }
  getElement("segment").value = state.segmentId;
  getElement("beside").value = segmentIds[1] ?? "";
  getElement("order").value = state.sortMeasure;
  getElement("pairs").checked = state.isPairsFirst;
}

function drawRuleSections() {
  drawRuleCount(currentView);
  drawTableHead(currentView, sortByColumn);
  drawTableRows(rowLimit);
  drawScatterPlot(currentView, markRule);
  drawProductGraph(currentView, selectOnlyProduct);
}

function drawRuleCount(view) {
  let text = pluralize(view.rows.length, "rule");
  if (view.isComparison) {
    const sharedRuleCount = view.ruleIds.length - view.rows.length;
    text += `, ${formatInteger(sharedRuleCount)} in both`;
  }
  const truncationNote = createElement("span", { class: "muted" }, ": the best, as not all are on this page");
  setContent("count", text, hasOmittedRules(view) && truncationNote);
}

/** Returns whether the run has rules for the products and segments of `view` that are not on this page. */
function hasOmittedRules(view) {
  const productIds = view.selectedProductIds.size > 0 ? view.selectedProductIds : products.codes.keys();
  return [...productIds].some((productId) =>
    view.segmentIds.some(
      (segmentId) => getSelectedRuleCount(productId, segmentId) > getPageRuleCount(productId, segmentId),
    ),
  );
}

/** Draws the first `drawnRowLimit` rows: `rowLimit` for the screen, or MAX_PRINTED_ROW_COUNT for a print. */
function drawTableRows(drawnRowLimit) {
  const rowCount = currentView.rows.length;
  drawTableBody(currentView, drawnRowLimit, markRule);
  getElement("more").hidden = rowCount <= rowLimit;
  const isPrintTruncated = drawnRowLimit === MAX_PRINTED_ROW_COUNT && rowCount > MAX_PRINTED_ROW_COUNT;
  getElement("unprinted").hidden = !isPrintTruncated;
}

function showMoreRows() {
  rowLimit += ROW_LIMIT_INCREMENT;
  drawTableRows(rowLimit);
}

/** Sorts by `measure` of the segment at `segmentIndex`, descending. A second click reverses the order. */
function sortByColumn(measure, segmentIndex) {
  const { sortMeasure, sortSegmentIndex, isAscending } = currentView.state;
  const isSortedByColumn = measure === sortMeasure && segmentIndex === sortSegmentIndex;
  changeState({
    sortMeasure: measure,
    sortSegmentIndex: segmentIndex,
    isAscending: isSortedByColumn && !isAscending,
    // A reader who sorts by a column expects its highest value on top, whether or not that rule is a pair.
    isPairsFirst: false,
  });
}

function keepProduct(productId) {
  changeState(buildKeepProductChanges(currentView.state, productId));
}

function selectOnlyProduct(productId) {
  changeState({ keptProductIds: [productId], query: "" });
  getElement("controls").scrollIntoView();
}

/** Marks `ruleId` in the table and both charts, or removes the mark if it is null. */
function markRule(ruleId) {
  const focusedRowIndex = document.activeElement.closest("#rules tr")?.rowIndex;
  const previousPlotTop = getElement("plot").getBoundingClientRect().top;
  currentView.markedRuleId = ruleId;
  drawRuleSections();

  if (focusedRowIndex === undefined) {
    // The click was in the plot, and the table above it may have grown. Keep the plot under the pointer.
    scrollBy(0, getElement("plot").getBoundingClientRect().top - previousPlotTop);
  } else {
    // Redrawing replaced the focused row.
    const row = document.querySelector("#rules .marked") ?? getElement("rules").rows[focusedRowIndex];
    row?.focus({ preventScroll: true });
  }
}

function handleSearchInput() {
  showState({ ...currentView.state, query: getElement("search").value });
  openSuggestions(currentView, keepProduct);
  urlUpdateTimer = setTimeout(() => {
    history.replaceState(null, "", formatUrlHash(currentView.state));
  }, URL_UPDATE_DELAY_MS);
}

function handleSearchKeyDown(event) {
  const highlightStep = HIGHLIGHT_STEPS_BY_KEY[event.key];
  const isOpen = areSuggestionsOpen();
  if (highlightStep) {
    openSuggestions(currentView, keepProduct, isOpen ? suggestions.highlightedIndex + highlightStep : 0);
  } else if (event.key === "Enter" && isOpen && !event.isComposing) {
    keepProduct(suggestions.productIds[suggestions.highlightedIndex]);
  } else if (event.key === "Escape" && isOpen) {
    closeSuggestions();
  } else {
    return;
  }
  event.preventDefault();
}

function createSegmentOptions() {
  return segmentIdsBySize.map((segmentId) =>
    createElement("option", { value: segmentId }, formatSegmentWithSize(segmentId)),
  );
}

/** Fills in the parts of the page that depend on the data but not on the state. */
function drawStaticContent() {
  setContent(
    "unprinted",
    `A print holds the first ${formatInteger(MAX_PRINTED_ROW_COUNT)} rules. `,
    "For the others, choose fewer products, or download the CSV.",
  );
  setContent("segment-label", segments.label);
  setContent("segment", createSegmentOptions());
  setContent("beside", createElement("option", { value: "" }, "nothing"), createSegmentOptions());
  const sortOptions = columns.map(({ measure, heading }) =>
    createElement("option", { value: measure }, heading),
  );
  setContent("order", createElement("option", { value: "" }, "Best"), sortOptions);
  for (const field of document.querySelectorAll(".segments")) {
    field.hidden = segmentIdsBySize.length < 2;
  }
}

function registerEventHandlers() {
  const searchBox = getElement("search");
  searchBox.oninput = handleSearchInput;
  searchBox.onkeydown = handleSearchKeyDown;
  searchBox.onblur = closeSuggestions;
  // The search box keeps the focus, or its blur would close the list before the click arrives.
  getElement("suggestions").onmousedown = (event) => event.preventDefault();

  getElement("segment").onchange = ({ target }) => changeState({ segmentId: Number(target.value) });
  getElement("beside").onchange = ({ target }) => {
    changeState({ comparedSegmentId: target.value ? Number(target.value) : undefined });
  };
  getElement("order").onchange = ({ target }) => {
    changeState({ sortMeasure: target.value, isAscending: false, isPairsFirst: target.value === "" });
  };
  getElement("pairs").onchange = ({ target }) => changeState({ isPairsFirst: target.checked });
  getElement("more").onclick = showMoreRows;
  getElement("download").onclick = () => downloadRulesAsCsv(currentView.ruleIds);
  getElement("print").onclick = () => window.print();

  window.onbeforeprint = () => drawTableRows(MAX_PRINTED_ROW_COUNT);
  window.onafterprint = () => drawTableRows(rowLimit);
  window.onpopstate = restoreStateFromUrl;
}

drawStaticContent();
registerEventHandlers();
restoreStateFromUrl();
getElement("scripted").removeAttribute("aria-busy");
