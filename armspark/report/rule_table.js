// Draws the table of rules. A row has the values of one segment, or of two side by side.

const SIDE_HEADINGS = ["Baskets with", "also hold"];
/** The measures that fit when two segments are side by side. */
const COMPARISON_MEASURES = ["confidence", liftMeasure, "freq", "excess_value"];
/** The colspan of a cell that fills its row. */
const FULL_ROW_COLSPAN = 12;

/** Returns the numeric columns that the table shows for each segment of `view`. */
function getVisibleColumns(view) {
  return view.isComparison ? columns.filter(({ measure }) => COMPARISON_MEASURES.includes(measure)) : columns;
}

/** Returns whether the table has a column of sparklines in `view`. */
function hasTrendColumn(view) {
  return trend !== null && !view.isComparison;
}

/**
 * @param {View} view
 * @param {(measure: string, segmentIndex: number) => void} onSort Called when a heading is clicked.
 */
function drawTableHead(view, onSort) {
  const visibleColumns = getVisibleColumns(view);
  const headRows = [];
  if (view.isComparison) {
    const segmentCells = view.segmentIds.map((segmentId, segmentIndex) => {
      const attributes = { colspan: visibleColumns.length, class: `number segment-${segmentIndex}` };
      return createElement("th", attributes, formatSegmentWithSize(segmentId));
    });
    headRows.push(
      createElement("tr", {}, createElement("td", { colspan: SIDE_HEADINGS.length }), segmentCells),
    );
  }

  const cells = SIDE_HEADINGS.map((heading) => createElement("th", {}, heading));
  for (const segmentIndex of view.segmentIds.keys()) {
    for (const column of visibleColumns) {
      cells.push(createSortableHeading(view, column, segmentIndex, onSort));
    }
  }
  if (hasTrendColumn(view)) {
    cells.push(createElement("th", { class: "number" }, "Trend"));
  }
  headRows.push(createElement("tr", {}, cells));
  getElement("rules").tHead.replaceChildren(...headRows);
}

function createSortableHeading(view, column, segmentIndex, onSort) {
  const { sortMeasure, sortSegmentIndex, isAscending } = view.state;
  const attributes = { class: "number", title: column.description };
  if (sortMeasure === column.measure && (!view.isComparison || sortSegmentIndex === segmentIndex)) {
    attributes["aria-sort"] = isAscending ? "ascending" : "descending";
  }
  const onclick = () => onSort(column.measure, segmentIndex);
  return createElement(
    "th",
    attributes,
    createElement("button", { class: "plain", onclick }, column.heading),
  );
}

/**
 * @param {View} view
 * @param {number} rowLimit The number of leading rows to draw. The marked rule's row follows them if it is
 *     further down, as it can be after a click in the scatter plot.
 * @param {(ruleId: number | null) => void} onMark Called with the rule to mark, or with null to unmark it.
 */
function drawTableBody(view, rowLimit, onMark) {
  const body = createElement("tbody", {});
  view.rows.forEach((row, rowIndex) => {
    const isMarked = row.includes(view.markedRuleId);
    if (rowIndex < rowLimit || isMarked) {
      body.append(createRuleRow(view, row, isMarked, onMark));
    }
    if (isMarked) {
      body.append(createDetailRow(view, row));
    }
  });
  getElement("rules").tBodies[0].replaceWith(body);
}

/** Creates the table row for `row`, an element of `view.rows`. A click or Enter toggles its mark. */
function createRuleRow(view, row, isMarked, onMark) {
  const firstRuleId = row[0] ?? row[1];
  const toggleMark = () => onMark(isMarked ? null : firstRuleId);
  const attributes = {
    tabindex: 0,
    class: isMarked && "marked",
    onclick: toggleMark,
    onkeydown: (event) => {
      if (event.key === "Enter") {
        toggleMark();
      }
    },
  };
  return createElement(
    "tr",
    attributes,
    getRuleSides(firstRuleId).map((productIds, sideIndex) => createSideCell(view, productIds, sideIndex)),
    row.map((ruleId, segmentIndex) => createValueCells(view, ruleId, segmentIndex)),
    hasTrendColumn(view) &&
      createElement("td", { class: "number", "data-heading": "Trend" }, createSparkline(firstRuleId)),
  );
}

/** Creates the cell of an antecedent (`sideIndex` 0) or a consequent (1), with a line for each product. */
function createSideCell(view, productIds, sideIndex) {
  const lines = productIds.map((productId, index) => {
    const attributes = { class: view.selectedProductIds.has(productId) && "selected" };
    return createElement("span", attributes, index > 0 && "+ ", createProductElement(productId));
  });
  return createElement("td", { class: "side", "data-heading": SIDE_HEADINGS[sideIndex] }, lines);
}

/**
 * Creates one segment's cells of a row. On a narrow screen, the stylesheet shows their `data-heading`.
 *
 * @param {View} view
 * @param {number | undefined} ruleId Undefined if the segment lacks the row's rule.
 * @param {number} segmentIndex An index into `view.segmentIds`.
 */
function createValueCells(view, ruleId, segmentIndex) {
  const visibleColumns = getVisibleColumns(view);
  const segmentPrefix = formatSegmentPrefix(view, view.segmentIds[segmentIndex]);
  if (ruleId === undefined) {
    const attributes = {
      colspan: visibleColumns.length,
      class: "number muted",
      "data-heading": segmentPrefix,
    };
    return [createElement("td", attributes, describeMissingRule())];
  }

  return visibleColumns.map(({ measure, heading }, columnIndex) => {
    const isFirstColumn = columnIndex === 0;
    const classNames = ["number"];
    if (view.isComparison) {
      classNames.push(`segment-${segmentIndex}`);
    }
    if (isFirstColumn) {
      classNames.push("first-value");
    }
    const attributes = {
      class: classNames.join(" "),
      "data-heading": isFirstColumn ? segmentPrefix + heading : heading,
    };
    return createElement("td", attributes, formatRuleMeasure(measure, ruleId));
  });
}

function describeMissingRule() {
  const isBelowThresholds = coverage.hasEveryRule && !coverage.hasRuleFilters && !coverage.hasRuleConstraints;
  return isBelowThresholds ? "too weak or rare for a rule" : "not on this page";
}

/** Creates the row below the marked `row`: each of its rules as a sentence, with its trend. */
function createDetailRow(view, row) {
  const details = row
    .filter((ruleId) => ruleId !== undefined)
    .map((ruleId) => createRuleDetail(view, ruleId));
  return createElement(
    "tr",
    { class: "detail" },
    createElement("td", { colspan: FULL_ROW_COLSPAN }, details),
  );
}

function createRuleDetail(view, ruleId) {
  const sentence = createElement("p", {}, createRuleSentence(view, ruleId));
  return trend ? createElement("div", {}, sentence, createTrendChart(ruleId)) : sentence;
}
