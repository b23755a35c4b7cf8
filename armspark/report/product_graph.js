// Draws the graph of the products in the first rules of the list, as an arc diagram.
//
// The nodes form one column, so that no name is truncated or covers another. The edges are arcs beside it.

const MAX_NODE_COUNT = 20;
const MAX_EDGE_COUNT = 40;
/** A higher lift, which can be infinite, draws no thicker edge. */
const MAX_EDGE_LIFT = 1000;
const MIN_EDGE_THICKNESS_PIXELS = 1;
const EDGE_THICKNESS_RANGE_PIXELS = 3;
const MIN_ARC_WIDTH_PERCENT = 12;

/**
 * @typedef {object} Edge Joins a product of an antecedent to a product of its consequent.
 * @property {number[]} productIds The two products.
 * @property {number} ruleId The first rule that joins them.
 */

/**
 * @param {View} view
 * @param {(productId: number) => void} onSelect Called when a product is clicked.
 */
function drawProductGraph(view, onSelect) {
  const ruleIds = view.ruleIds.slice(0, MAX_PLOTTED_RULE_COUNT);
  if (view.markedRuleId !== null) {
    ruleIds.unshift(view.markedRuleId);
  }
  const { neighborsByProduct, edges } = buildProductGraph(ruleIds);
  const positionsByProduct = assignNodePositions(neighborsByProduct);

  const maxWeight = Math.max(...edges.map(computeEdgeWeight));
  const arcs = edges.map((edge) => createArc(view, edge, positionsByProduct, maxWeight));
  // A node spans two grid rows, so that an arc can end on the line between them.
  const nodes = [...positionsByProduct].map(([productId, position]) =>
    createProductElement(productId, "button", {
      class: view.selectedProductIds.has(productId) ? "plain selected" : "plain",
      style: `grid-row: ${2 * position + 1} / span 2`,
      onclick: () => onSelect(productId),
    }),
  );
  setContent("network", arcs, nodes);
}

/**
 * Adds rules in order until the graph has MAX_EDGE_COUNT edges. A rule that would exceed MAX_NODE_COUNT is
 * skipped, unless it is the first.
 *
 * @param {number[]} ruleIds
 * @returns {{neighborsByProduct: Map<number, number[]>, edges: Edge[]}}
 */
function buildProductGraph(ruleIds) {
  const neighborsByProduct = new Map();
  const edgesByKey = new Map();

  function addEdge(sourceId, targetId, ruleId) {
    const key = `${Math.min(sourceId, targetId)},${Math.max(sourceId, targetId)}`;
    if (!edgesByKey.has(key)) {
      edgesByKey.set(key, { productIds: [sourceId, targetId], ruleId });
      neighborsByProduct.get(sourceId).push(targetId);
      neighborsByProduct.get(targetId).push(sourceId);
    }
  }

  for (const ruleId of ruleIds) {
    if (edgesByKey.size >= MAX_EDGE_COUNT) {
      break;
    }
    const newProductIds = getRuleProductIds(ruleId).filter((productId) => !neighborsByProduct.has(productId));
    if (edgesByKey.size > 0 && neighborsByProduct.size + newProductIds.length > MAX_NODE_COUNT) {
      continue;
    }
    for (const productId of newProductIds) {
      neighborsByProduct.set(productId, []);
    }
    const [antecedent, consequent] = getRuleSides(ruleId);
    for (const sourceId of antecedent) {
      for (const targetId of consequent) {
        addEdge(sourceId, targetId, ruleId);
      }
    }
  }
  return { neighborsByProduct, edges: [...edgesByKey.values()] };
}

/** Maps each product id to its position from the top. Depth-first order keeps connected products together. */
function assignNodePositions(neighborsByProduct) {
  const positionsByProduct = new Map();

  function visitProduct(productId) {
    if (!positionsByProduct.has(productId)) {
      positionsByProduct.set(productId, positionsByProduct.size);
      neighborsByProduct.get(productId).forEach(visitProduct);
    }
  }

  for (const productId of neighborsByProduct.keys()) {
    visitProduct(productId);
  }
  return positionsByProduct;
}

function computeEdgeWeight(edge) {
  return Math.log1p(Math.min(getMeasureValue(liftMeasure, edge.ruleId), MAX_EDGE_LIFT));
}

/** Creates the arc of `edge`. It is wider for more distant nodes, and thickest at a weight of `maxWeight`. */
function createArc(view, edge, positionsByProduct, maxWeight) {
  const positions = edge.productIds.map((productId) => positionsByProduct.get(productId));
  const topPosition = Math.min(...positions);
  const bottomPosition = Math.max(...positions);
  const distance = bottomPosition - topPosition;
  const width = MIN_ARC_WIDTH_PERCENT + ((100 - MIN_ARC_WIDTH_PERCENT) * distance) / positionsByProduct.size;
  const thickness =
    MIN_EDGE_THICKNESS_PIXELS + (EDGE_THICKNESS_RANGE_PIXELS * computeEdgeWeight(edge)) / maxWeight;
  const gridRows = `${2 * topPosition + 2} / ${2 * bottomPosition + 2}`;
  return createElement("div", {
    class: edge.ruleId === view.markedRuleId ? "edge marked" : "edge",
    style: `grid-row: ${gridRows}; width: ${width}%; border-width: ${thickness}px`,
  });
}
