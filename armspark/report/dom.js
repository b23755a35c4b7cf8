// Creates DOM nodes. A string only ever becomes a text node, so a product's name cannot inject markup.
//
// In `attributes`, a name that starts with "on" sets an event handler, and a value of undefined or false is
// omitted. `children` are nodes, strings and numbers, in arrays nested up to two deep. A falsy child other
// than 0 is omitted, so `condition && child` is an optional child.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Returns the page's element with this `id`. */
function getElement(id) {
  return document.getElementById(id);
}

/** Creates an HTML element with `attributes` and `children`. */
function createElement(tagName, attributes, ...children) {
  const element = document.createElement(tagName);
  setAttributes(element, attributes);
  appendChildren(element, children);
  return element;
}

/** Creates an SVG element with `attributes` and `children`. */
function createSvgElement(tagName, attributes, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  setAttributes(element, attributes);
  appendChildren(element, children);
  return element;
}

/** Replaces the content of the element with this `id` by `children`. */
function setContent(id, ...children) {
  const fragment = new DocumentFragment();
  appendChildren(fragment, children);
  getElement(id).replaceChildren(fragment);
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element[name] = value;
    } else if (value !== undefined && value !== false) {
      element.setAttribute(name, value);
    }
  }
}

function appendChildren(parent, children) {
  for (const child of children.flat(2)) {
    if (child || child === 0) {
      parent.append(child);
    }
  }
}
