// Draws the scatter plot of the listed rules: basket count on a logarithmic x axis, and confidence on y.

const MAX_PLOTTED_RULE_COUNT = 400;
const MAX_X_TICK_COUNT = 5;
/** The candidate ticks of the x axis: 1, 2, 5, 10, 20, 50 and so on, over twelve powers of ten. */
const X_TICK_CANDIDATES = createRange(12).flatMap((exponent) =>
  [1, 2, 5].map((digit) => digit * 10 ** exponent),
);
const Y_TICKS = [0, 0.25, 0.5, 0.75, 1];
const POINT_RADIUS = 5;
const MARKED_POINT_RADIUS = 7;

/**
 * @typedef {object} CountAxis
 * @property {number[]} ticks The basket counts that get a grid line.
 * @property {(basketCount: number) => string} getPosition Returns the x coordinate, as a percentage.
 */

/**
 * @param {View} view
 * @param {(ruleId: number) => void} onMark Called when a point is clicked.
 */
function drawScatterPlot(view, onMark) {
  // SVG paints later elements on top, so the first rules of the list go last, and then the marked rule.
  const plottedRuleIds = view.ruleIds
    .slice(0, MAX_PLOTTED_RULE_COUNT)
    .filter((ruleId) => ruleId !== view.markedRuleId)
    .reverse();
  if (view.markedRuleId !== null) {
    plottedRuleIds.push(view.markedRuleId);
  }

  const countAxis = createCountAxis(plottedRuleIds.map((ruleId) => getMeasureValue("freq", ruleId)));
  const points = plottedRuleIds.map((ruleId) => createPoint(view, ruleId, countAxis, onMark));
  const attributes = { role: "img", "aria-label": "The rules, by baskets and by how often they hold" };
  setContent("plot", createSvgElement("svg", attributes, createPlotGrid(countAxis), points));
  drawPlotLegend(view);
  drawPlotCaption(view, view.markedRuleId);
}

/**
 * @param {number[]} basketCounts The values that the axis must cover.
 * @returns {CountAxis}
 */
function createCountAxis(basketCounts) {
  const minCount = Math.min(...basketCounts);
  const maxCount = Math.max(...basketCounts);
  const firstIndex = X_TICK_CANDIDATES.findLastIndex((tick) => tick <= minCount);
  const lastIndex = X_TICK_CANDIDATES.findIndex((tick) => tick > maxCount);
  const ticksInRange = X_TICK_CANDIDATES.slice(firstIndex, lastIndex + 1);
  const tickStride = Math.ceil(ticksInRange.length / MAX_X_TICK_COUNT);
  const axisMin = ticksInRange[0];
  const axisMax = ticksInRange.at(-1);
  return {
    ticks: ticksInRange.filter((_, index) => index % tickStride === 0),
    getPosition: (basketCount) => `${(100 * Math.log(basketCount / axisMin)) / Math.log(axisMax / axisMin)}%`,
  };
}

/** Returns the y coordinate of `confidence`, as a percentage from the top. */
function getConfidencePosition(confidence) {
  return `${100 * (1 - confidence)}%`;
}

/** Returns the grid lines, tick labels and axis titles. `dx` and `dy` are offsets in pixels. */
function createPlotGrid(countAxis) {
  const elements = [];
  for (const confidence of Y_TICKS) {
    const y = getConfidencePosition(confidence);
    elements.push(
      createSvgElement("line", { x2: "100%", y1: y, y2: y }),
      createSvgElement("text", { y, dx: -8, dy: 4, "text-anchor": "end" }, formatPercent(confidence)),
    );
  }
  for (const basketCount of countAxis.ticks) {
    const x = countAxis.getPosition(basketCount);
    elements.push(
      createSvgElement("line", { y2: "100%", x1: x, x2: x }),
      createSvgElement("text", { x, y: "100%", dy: 18, "text-anchor": "middle" }, formatInteger(basketCount)),
    );
  }
  elements.push(
    createSvgElement("text", { x: "50%", y: "100%", dy: 38, "text-anchor": "middle" }, "Baskets"),
    createSvgElement("text", { dx: -44, dy: -14 }, "How often"),
  );
  return elements;
}

function createPoint(view, ruleId, countAxis, onMark) {
  const isMarked = ruleId === view.markedRuleId;
  const segmentClass = `segment-${view.segmentIds.indexOf(getRuleSegmentId(ruleId))}`;
  return createSvgElement("circle", {
    cx: countAxis.getPosition(getMeasureValue("freq", ruleId)),
    cy: getConfidencePosition(getMeasureValue("confidence", ruleId)),
    r: isMarked ? MARKED_POINT_RADIUS : POINT_RADIUS,
    class: isMarked ? `${segmentClass} marked` : segmentClass,
    onmouseenter: () => drawPlotCaption(view, ruleId),
    onmouseleave: () => drawPlotCaption(view, view.markedRuleId),
    onclick: () => onMark(ruleId),
  });
}

function drawPlotLegend(view) {
  const scope =
    view.ruleIds.length > MAX_PLOTTED_RULE_COUNT
      ? `Each dot is one of the first ${MAX_PLOTTED_RULE_COUNT} rules of the list.`
      : "Each dot is a rule of the list.";
  const segmentKeys = view.segmentIds.map((segmentId, segmentIndex) =>
    createElement("b", { class: `segment-${segmentIndex}` }, ` ● ${segments.names[segmentId]}`),
  );
  setContent("plot-scope", scope, view.isComparison && segmentKeys);
}

/** Shows `ruleId` as a sentence below the plot, or the plot's instructions if it is null. */
function drawPlotCaption(view, ruleId) {
  if (ruleId === null) {
    const instructions = "Point at a dot to read its rule, or choose it to mark it in the list.";
    setContent("caption", createElement("p", { class: "muted" }, instructions));
  } else {
    setContent("caption", createElement("p", {}, createRuleSentence(view, ruleId)));
  }
}
