// Formats numbers, dates and names as text.

/** A value of this magnitude rounds to 100 or more in three significant digits, and gets no decimals. */
const MIN_MAGNITUDE_WITHOUT_DECIMALS = 99.95;
const MIN_MAGNITUDE_WITHOUT_EXPONENT = 1e-4;
/** A probability below 1 is never shown as more than this, so that 100% means "always". */
const MAX_DISPLAYED_UNCERTAIN_PROBABILITY = 0.99;

const formatInteger = createNumberFormatter({ maximumFractionDigits: 0 });
const formatTwoDecimals = createNumberFormatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const formatThreeDigits = createNumberFormatter({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const formatPercent = createNumberFormatter({ style: "percent", maximumSignificantDigits: 2 });
const dateFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

/** Returns a function that formats a number with these `options` of Intl.NumberFormat. */
function createNumberFormatter(options) {
  return new Intl.NumberFormat("en", options).format;
}

/** Returns `count` with its `noun`, as in "1 rule" or "1,200 rules". */
function pluralize(count, noun) {
  const suffix = count === 1 ? "" : "s";
  return `${formatInteger(count)} ${noun}${suffix}`;
}

/** Formats `value` in the number format of `measure`. NaN, an unknown value, becomes a dash. */
function formatMeasure(measure, value) {
  if (Number.isNaN(value)) {
    return "–";
  }
  const numberFormat = numberFormats[measure];
  if (numberFormat === "probability") {
    return formatPercent(value < 1 ? Math.min(value, MAX_DISPLAYED_UNCERTAIN_PROBABILITY) : 1);
  }
  if (numberFormat === "count" || Math.abs(value) >= MIN_MAGNITUDE_WITHOUT_DECIMALS) {
    return formatInteger(value);
  }
  if (numberFormat === "money") {
    return formatTwoDecimals(value);
  }
  if (value !== 0 && Math.abs(value) < MIN_MAGNITUDE_WITHOUT_EXPONENT) {
    return value.toExponential(2);
  }
  return formatThreeDigits(value);
}

/** Formats the value of `measure` for `ruleId`. */
function formatRuleMeasure(measure, ruleId) {
  return formatMeasure(measure, getMeasureValue(measure, ruleId));
}

/** Formats the first day of the trend's span at `spanIndex`. */
function formatSpanStart(spanIndex) {
  return dateFormat.format(new Date(trend.spanStarts[spanIndex]));
}

/** Returns the name of `segmentId` with its size, as in "north (6 baskets)". */
function formatSegmentWithSize(segmentId) {
  return `${segments.names[segmentId]} (${pluralize(segments.basketCounts[segmentId], "basket")})`;
}

/** Returns the name of `productId` or, if it has none, its code. */
function getProductName(productId) {
  return products.names[productId] ?? products.codes[productId];
}
