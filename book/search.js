// The search page runs this after PAGES and MiniSearch: see nbs/book/search.ipynb.
// Search, Stemmer and stopwords are Sphinx's.
const stemmer = new Stemmer();
const IGNORED = new Set([
  ...stopwords,
  ..."how what which why where when who do does did can could should would i me my we our you".split(" "),
  ..."your am have has get want need use from so than out really before many".split(" "),
]);
const WEIGHTS = {manual: 1, chapters: 0.9, "index.html": 0.7, library: 0.35};
// What a reader may call a page's subject, in words that its title lacks.
const KEYWORDS = {
  "manual/answers": "extract parse final answer regex boxed thinking pick number reply",
  "manual/cite": "citation reference bibtex credit",
  "manual/cluster": "GPU time hours cost memory Slurm install resume killed",
  "manual/compare": "better worse beats difference significant two models test set",
  "manual/data": "download fetch dataset source",
  "manual/endpoints": "API key server hosted GPT vLLM Ollama rate limit",
  "manual/explain": "why wrong answers mistakes error analysis",
  "manual/glossary": "meaning definition abbreviation acronym stand",
  "manual/harness": "lm-eval Inspect export task memorised memorized contamination leaked seen benchmark",
  "manual/mend": "fix improve repair arithmetic reinforcement reward",
  "manual/numerals": "split digits tokenizer notation",
  "manual/own-data": "CSV JSON Excel Parquet columns format",
  "manual/perturb": "change different numbers variants new version dataset",
  "manual/profiles": "configuration settings hyperparameters learning rate batch size",
  "manual/report": "evaluate diagnose LLM numeracy arithmetic",
  "manual/reproduce": "replicate results LaTeX paper",
  "manual/runs": "confidence interval error bars bootstrap p-value",
  "manual/score": "accuracy grade evaluate outputs",
  "manual/train": "fine-tune LoRA adapter own file",
  "manual/tutorial": "getting started quickstart install example",
  "chapters/speed": "fast slow performance throughput",
};

// A name such as E-digit or drop_score is a word, and so is each of its parts.
function tokenize(text) {
  const words = text.toLowerCase().match(/[\p{L}\p{N}]+([-_][\p{L}\p{N}]+)*/gu) ?? [];
  return words.flatMap(word => /[-_]/.test(word) ? [word, ...word.split(/[-_]/)] : word);
}

const stems = new Map();
function processTerm(word) {
  if (IGNORED.has(word)) return null;
  if (!stems.has(word)) stems.set(word, stemmer.stemWord(word));
  return stems.get(word);
}

function bestSentence(text, terms) {
  const count = sentence => terms.filter(term => tokenize(sentence).map(processTerm).includes(term)).length;
  const best = text.split(/(?<=[.?]) /).reduce((a, b) => count(b) > count(a) ? b : a);
  return best.length > 240 ? `${best.slice(0, 240)}…` : best;
}

Search.query = query => {
  const index = new MiniSearch({
    fields: ["title", "keywords", "headings", "text"], storeFields: ["title", "text"], tokenize, processTerm,
  });
  index.addAll(PAGES.map(page => ({...page, keywords: KEYWORDS[page.id.replace(".html", "")] ?? ""})));
  const results = index.search(query, {
    boost: {title: 3, keywords: 3, headings: 0.7},
    boostDocument: id => WEIGHTS[id.split("/")[0]],
    prefix: term => term.length > 3,
    fuzzy: term => term.length > 6 && 1,
  }).slice(0, 20);
  for (const result of results) {
    const link = Object.assign(document.createElement("a"), {href: result.id, textContent: result.title});
    const context = Object.assign(document.createElement("p"), {
      className: "context", textContent: bestSentence(result.text, result.terms),
    });
    Search.output.appendChild(document.createElement("li")).append(link, context);
  }
  Search.stopPulse();
  Search.title.textContent = "Search results";
  Search.status.textContent = results.length ? "The best pages found:" : "No page was found.";
};
Search.setIndex({});
