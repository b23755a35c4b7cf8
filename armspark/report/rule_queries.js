// Sorts and filters the rules, and groups them into the rows of the table.

/** The most recent result of sortRules. A keystroke changes the filter but not the order. */
let sortCache = { key: "", ruleIds: [] };
/** By rule id: a text that is equal for rules with the same sides in any segment. Filled on demand. */
const sideKeyCache = [];

/**
 * @param {string} measure The measure to sort by, or "" for the order from best to worst. NaN comes last.
 * @param {boolean} isAscending
 * @param {boolean} isPairsFirst Sorts by the number of products before the measure.
 * @returns {number[]} All rule ids. The array is cached, so the caller must not modify it.
 */
function sortRules(measure, isAscending, isPairsFirst) {
  const key = `${measure} ${isAscending} ${isPairsFirst}`;
  if (sortCache.key !== key) {
    const ruleIds = createRange(rules.sizes.length);
    const sortKeys = computeSortKeys(ruleIds, measure, isAscending);
    ruleIds.sort((a, b) => {
      const sizeDifference = isPairsFirst ? rules.sizes[a] - rules.sizes[b] : 0;
      return sizeDifference || sortKeys[a] - sortKeys[b] || a - b;
    });
    sortCache = { key, ruleIds };
  }
  return sortCache.ruleIds;
}

/** Returns a number for each of `ruleIds`, lower for an earlier rule. See sortRules for the parameters. */
function computeSortKeys(ruleIds, measure, isAscending) {
  if (!measure) {
    return [...ruleIds];
  }
  const readValue = createMeasureReader(measure);
  return ruleIds.map((ruleId) => {
    const value = readValue(ruleId);
    if (Number.isNaN(value)) {
      return Infinity;
    }
    return isAscending ? value : -value;
  });
}

/**
 * @param {number[]} ruleIds
 * @param {number[]} segmentIds
 * @param {Iterable<number>} productIds
 * @returns {number[]} The rules that are in one of the segments and contain one of the products, in order.
 */
function filterRules(ruleIds, segmentIds, productIds) {
  const isEntrySelected = new Uint8Array(entries.productIds.length);
  for (const productId of productIds) {
    for (const segmentId of segmentIds) {
      const entryId = findEntryId(productId, segmentId);
      if (entryId !== undefined) {
        isEntrySelected[entryId] = 1;
      }
    }
  }
  // This runs over every rule on each keystroke, so it allocates nothing per rule.
  return ruleIds.filter((ruleId) => {
    for (let offset = ruleOffsets[ruleId]; offset < ruleOffsets[ruleId + 1]; offset++) {
      if (isEntrySelected[rules.entryIds[offset]]) {
        return true;
      }
    }
    return false;
  });
}

/**
 * Pairs the rules of two segments that have the same antecedent and consequent.
 *
 * @param {number[]} ruleIds The sorted rules of both segments.
 * @param {number[]} segmentIds The two segments.
 * @param {number | null} leadingIndex The index in `segmentIds` of the segment whose rules come first. With
 *     null the segments alternate, because their values may differ in scale.
 * @returns {(number | undefined)[][]} For each row and segment: the rule id, or undefined if there is none.
 */
function pairRulesAcrossSegments(ruleIds, segmentIds, leadingIndex) {
  const ruleIdsBySegment = segmentIds.map((segmentId) =>
    ruleIds.filter((ruleId) => getRuleSegmentId(ruleId) === segmentId),
  );
  const orderedRuleIds =
    leadingIndex === null
      ? interleaveArrays(ruleIdsBySegment[0], ruleIdsBySegment[1])
      : ruleIdsBySegment[leadingIndex].concat(ruleIdsBySegment[1 - leadingIndex]);

  const rowsByKey = new Map();
  for (const ruleId of orderedRuleIds) {
    sideKeyCache[ruleId] ??= getRuleSides(ruleId).join(">");
    const key = sideKeyCache[ruleId];
    if (!rowsByKey.has(key)) {
      rowsByKey.set(key, [undefined, undefined]);
    }
    const segmentIndex = segmentIds.indexOf(getRuleSegmentId(ruleId));
    rowsByKey.get(key)[segmentIndex] = ruleId;
  }
  return [...rowsByKey.values()];
}

/** Takes elements from `first` and `second` alternately, followed by the rest of the longer array. */
function interleaveArrays(first, second) {
  const interleaved = [];
  for (let index = 0; index < Math.max(first.length, second.length); index++) {
    if (index < first.length) {
      interleaved.push(first[index]);
    }
    if (index < second.length) {
      interleaved.push(second[index]);
    }
  }
  return interleaved;
}
