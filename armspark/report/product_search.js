// Finds products by name or code.

/**
 * @typedef {object} SearchResult
 * @property {number[]} matchingIds The products that contain every word of the query.
 * @property {number[]} exactIds The products whose code, or else whose whole name, equals the query.
 */

/**
 * By product id: the normalized name and code, and both as one text in which a space precedes each word.
 * It is built by the first search, so that the page opens sooner.
 * @type {{name: string, code: string, text: string}[] | undefined}
 */
let searchIndex;

/** Returns `text` in lower case, without accents, and with one space in place of any punctuation. */
function normalizeSearchText(text) {
  return text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}\p{So}]+/gu, " ")
    .trim();
}

function buildSearchIndex() {
  return createRange(products.codes.length).map((productId) => {
    const name = normalizeSearchText(products.names[productId] ?? "");
    const code = normalizeSearchText(products.codes[productId]);
    return { name, code, text: ` ${name} ${code}` };
  });
}

/**
 * @param {string} query The text of the search box: words, a code, or a pasted list of either.
 * @returns {SearchResult}
 */
function searchProducts(query) {
  searchIndex ??= buildSearchIndex();
  const normalizedQuery = normalizeSearchText(query);
  const trimmedQuery = query.trim();
  const allIds = createRange(searchIndex.length);
  const idsWithCode = allIds.filter((productId) => products.codes[productId] === trimmedQuery);
  // A query of only punctuation has no words, but can still be a code.
  const matchingIds = normalizedQuery ? filterProductsByWords(allIds, normalizedQuery) : idsWithCode;

  const listElements = query.split(/[,;\t]/).filter((element) => element.trim());
  if (matchingIds.length === 0 && listElements.length > 1) {
    const listedIds = listElements.flatMap((element) => getBestMatches(searchProducts(element)));
    return { matchingIds: [...new Set(listedIds)], exactIds: [] };
  }
  if (idsWithCode.length > 0) {
    return { matchingIds, exactIds: idsWithCode };
  }
  const exactIds = matchingIds.filter((productId) => {
    const { name, code } = searchIndex[productId];
    return name === normalizedQuery || code === normalizedQuery;
  });
  return { matchingIds, exactIds };
}

/**
 * Keeps the `productIds` in which each word of `normalizedQuery` starts a word. If there are none, the words
 * may occur anywhere.
 */
function filterProductsByWords(productIds, normalizedQuery) {
  // A plural's "s" is dropped, so that "bags" finds "bag".
  const words = normalizedQuery.split(" ").map((word) => word.replace(/(...)s$/, "$1"));
  const wordPrefixes = words.map((word) => ` ${word}`);
  const prefixMatches = filterProductsBySubstrings(productIds, wordPrefixes);
  return prefixMatches.length > 0 ? prefixMatches : filterProductsBySubstrings(productIds, words);
}

function filterProductsBySubstrings(productIds, substrings) {
  return productIds.filter((productId) => {
    const { text } = searchIndex[productId];
    return substrings.every((substring) => text.includes(substring));
  });
}

/**
 * @param {SearchResult} searchResult
 * @returns {number[]} The exact matches or, if there are none, all matches.
 */
function getBestMatches({ matchingIds, exactIds }) {
  return exactIds.length > 0 ? exactIds : matchingIds;
}
