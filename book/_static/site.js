document.addEventListener("DOMContentLoaded", () => {
  // A click on a figure opens it alone, where a phone can zoom.
  for (const image of document.querySelectorAll(".bd-article img:not(a img)")) {
    const link = document.createElement("a");
    link.href = image.src;
    image.replaceWith(link);
    link.append(image);
  }

  // A search lists the manual first, then the results, and the library's source last.
  // Within each, a title that has more of the query's words comes first.
  const query = new URLSearchParams(location.search).get("q");
  if (query && window.Scorer) {
    const words = query.toLowerCase().split(/\s+/).map(word => word.replace(/s$/, ""));
    Scorer.score = ([page, title, , , score]) => {
      const part = {manual: 1, library: -1}[page.split("/")[0]] ?? 0;
      const inTitle = words.filter(word => title.toLowerCase().includes(word)).length;
      return 10000 * part + 100 * inTitle + score;
    };
  }
});
