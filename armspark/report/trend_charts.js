// Draws a rule's trend: a sparkline for its row, and a bar chart for its details.
//
// No chart of the page measures the layout, so each fits any width and prints as it is displayed.

/** Returns the highest of `shares` that is finite, or -Infinity if none is. */
function findMaxShare(shares) {
  return Math.max(...shares.filter(Number.isFinite));
}

/** Creates a line chart, without axes, of the share of baskets that contain the products of `ruleId`. */
function createSparkline(ruleId) {
  const { shares } = getRuleTrend(ruleId);
  const maxShare = findMaxShare(shares);
  const points = [];
  shares.forEach((share, spanIndex) => {
    if (!Number.isNaN(share)) {
      const y = maxShare > 0 ? 1 - share / maxShare : 0;
      points.push(`${spanIndex},${y.toFixed(2)}`);
    }
  });
  const attributes = {
    class: "sparkline",
    viewBox: `0 0 ${Math.max(1, shares.length - 1)} 1`,
    preserveAspectRatio: "none",
    "aria-hidden": true,
  };
  return createSvgElement("svg", attributes, createSvgElement("polyline", { points: points.join(" ") }));
}

/** Returns a caption, a bar chart and its axis labels for `ruleId`, or no elements if every count is 0. */
function createTrendChart(ruleId) {
  const { counts, shares } = getRuleTrend(ruleId);
  const maxShare = findMaxShare(shares);
  if (maxShare <= 0) {
    return [];
  }

  const describeSpan = (spanIndex) => `the ${trend.spanName} from ${formatSpanStart(spanIndex)}`;
  const peakSpan = describeSpan(shares.indexOf(maxShare));
  const caption = `Its share of all baskets was highest in ${peakSpan}: ${formatPercent(maxShare)}.`;
  const bars = shares.map((share, spanIndex) => {
    const relativeHeight = Number.isNaN(share) ? 0 : share / maxShare;
    return createElement("div", {
      style: `height: ${100 * relativeHeight}%`,
      title: `From ${formatSpanStart(spanIndex)}: ${pluralize(counts[spanIndex], "basket")}`,
    });
  });
  const axisLabels = [
    createElement("span", {}, formatSpanStart(0)),
    createElement("span", {}, describeSpan(shares.length - 1)),
  ];
  return [
    createElement("p", { class: "muted" }, caption),
    createElement("div", { class: "bar-chart" }, bars),
    createElement("div", { class: "axis-labels" }, axisLabels),
  ];
}
