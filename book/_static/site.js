document.addEventListener("DOMContentLoaded", () => {
  // A click on a figure opens it alone, where a phone can zoom.
  for (const image of document.querySelectorAll(".bd-article img:not(a img)")) {
    const link = Object.assign(document.createElement("a"), {href: image.src, className: "enlarge"});
    image.replaceWith(link);
    link.append(image);
  }

  // A search lists the manual first, then the results, and the library's source last.
  if (window.Scorer) {
    Scorer.score = ([page, , , , score]) => {
      if (page.startsWith("library/")) return score - 1000;
      return page.startsWith("manual/") ? score + 1000 : score;
    };
  }
});
