// Opens each of PAGES in a frame, and posts what is wrong with them. See test_pages.py.
const frame = document.querySelector("iframe");
const EVERY_VIEW = [[390, "dark"], [390, "light"], [1280, "light"], [1280, "dark"]];
const fetched = {};
const text = url => fetched[url] ??= fetch(url).then(reply => reply.ok ? reply.text() : null);
const open = page => new Promise(done => { frame.onload = done; frame.src = page; });
const quoted = element => `<${element.localName}> ${element.textContent.trim().slice(0, 40)}`;

// A colour is [red, green, blue, alpha], each from 0 to 1. A canvas reads any CSS notation.
const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const colours = {};
function colour(css) {
  if (!colours[css]) {
    pixel.clearRect(0, 0, 1, 1);
    pixel.fillStyle = css;
    pixel.fillRect(0, 0, 1, 1);
    colours[css] = Array.from(pixel.getImageData(0, 0, 1, 1).data, byte => byte / 255);
  }
  return colours[css];
}

function over(top, below, opacity) {
  const alpha = top[3] * opacity;
  return [0, 1, 2].map(n => alpha * top[n] + (1 - alpha) * below[n]);
}

// Luminance and contrast are those of WCAG 2.
function luminance(channels) {
  const [r, g, b] = channels.map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

function contrast(a, b) {
  const both = [luminance(a), luminance(b)];
  return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
}

// Each element that has text, or a label that CSS puts before it, with the style of that text.
function* styledText(view) {
  const texts = view.document.createTreeWalker(view.document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const element = texts.currentNode.parentElement;
    if (texts.currentNode.data.trim()) yield [element, view.getComputedStyle(element)];
  }
  for (const element of view.document.querySelectorAll("div, td")) {
    const style = view.getComputedStyle(element, "::before");
    if (/^"\w/.test(style.content)) yield [element, style];
  }
}

function* faintText(view) {
  const backdrops = new Map([[null, {paper: [1, 1, 1], opacity: 1}]]);
  function backdrop(element) {
    if (!backdrops.has(element)) {
      const style = view.getComputedStyle(element);
      const below = backdrop(element.parentElement);
      const opacity = below.opacity * style.opacity;
      const paper = over(colour(style.backgroundColor), below.paper, opacity);
      backdrops.set(element, {paper, opacity});
    }
    return backdrops.get(element);
  }
  for (const [element, style] of styledText(view)) {
    if (element.closest("mjx-assistive-mml, title")) continue;
    if (!element.checkVisibility({opacityProperty: true, visibilityProperty: true})) continue;
    const {paper: below, opacity} = backdrop(element);
    const isLabel = style.content.startsWith('"');
    const paper = isLabel ? over(colour(style.backgroundColor), below, opacity) : below;
    const ink = colour(element instanceof view.SVGElement ? style.fill : style.color);
    const ratio = contrast(over(ink, paper, opacity), paper);
    if (ratio < 4.5) yield `contrast ${ratio.toFixed(1)} ${quoted(element)}`;
  }
}

// A cell is clipped if it reaches beyond the screen, or beyond a box that scrolls.
function* hiddenValues(view) {
  for (const cell of view.document.querySelectorAll("article :is(td, th), .is-measured")) {
    const range = view.document.createRange();
    range.selectNodeContents(cell);
    let edge = view.innerWidth;
    for (let box = cell; box; box = box.parentElement) {
      if (view.getComputedStyle(box).overflowX != "visible")
        edge = Math.min(edge, box.getBoundingClientRect().right);
    }
    if (range.getBoundingClientRect().right > edge + 1) yield `off-screen ${quoted(cell)}`;
  }
}

function* layoutFaults(view, width, theme) {
  const root = view.document.documentElement;
  frame.style.width = `${width}px`;
  frame.style.colorScheme = theme;
  Object.assign(root.dataset, {theme, mode: theme});
  if (root.scrollWidth > width) yield `overflows by ${root.scrollWidth - width} px`;
  yield* faintText(view);
  yield* hiddenValues(view);
}

async function* contentFaults(view) {
  const doc = view.document;
  for (const image of [...doc.images]) {
    if (!image.naturalWidth) yield `image ${image.src}`;
    // Sphinx gives an image that has no alt text its file's name.
    if (!image.alt.trim() || /\.(png|svg|jpe?g)$/.test(image.alt)) yield `alt ${image.src}`;
    image.click();
    const opened = doc.querySelector("dialog[open] img");
    if (!(opened?.getBoundingClientRect().width > image.width)) yield `unenlargeable ${image.src}`;
    opened?.click();
  }
  for (const math of doc.querySelectorAll(".math")) {
    if (!math.querySelector("svg") || math.querySelector("[data-mml-node=merror], [fill=red]"))
      yield `formula ${math.textContent}`;
  }
  for (const link of doc.querySelectorAll("a[href]")) {
    if (link.origin != location.origin) continue;
    const target = await text(link.pathname);
    const id = decodeURIComponent(link.hash.slice(1));
    if (target === null || (id && !target.includes(`id="${id}"`))) yield `link ${link.href}`;
  }
  for (const error of view.consoleErrors) yield `console ${error}`;
}

async function faults(page, inEveryView) {
  await open(page);
  const view = frame.contentWindow;
  await view.MathJax?.startup?.promise;
  for (const details of view.document.querySelectorAll("article details")) details.open = true;
  const found = [];
  for (const [width, theme] of inEveryView ? EVERY_VIEW : EVERY_VIEW.slice(0, 1)) {
    const shown = [...layoutFaults(view, width, theme)].slice(0, 5);
    found.push(...shown.map(fault => `${fault} (${width}, ${theme})`));
  }
  frame.style.width = "390px";
  return [...found, ...await Array.fromAsync(contentFaults(view))];
}

async function firstResults(query) {
  await open(`/search.html?q=${encodeURIComponent(query)}`);
  const doc = frame.contentDocument;
  while (!doc.querySelector(".search-summary")?.textContent.match(/found|not match/))
    await new Promise(done => setTimeout(done, 50));
  return [...doc.querySelectorAll("ul.search a")].slice(0, 3).map(link => link.pathname);
}

(async () => {
  const report = {faults: {}, results: {}};
  for (const [page, inEveryView] of Object.entries(PAGES))
    report.faults[page] = await faults(page, inEveryView).catch(error => [`${error}`]);
  for (const query of QUERIES) report.results[query] = await firstResults(query).catch(String);
  fetch("/", {method: "POST", body: JSON.stringify(report)});
})();
