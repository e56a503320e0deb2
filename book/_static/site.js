// A click on a figure opens it over the page and larger. On a phone it then scrolls.
document.addEventListener("DOMContentLoaded", () => {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.className = "enlarged";
  dialog.onclick = () => dialog.close();
  for (const image of document.querySelectorAll(".bd-article img")) {
    const button = Object.assign(document.createElement("button"), {className: "enlarge", title: "Enlarge"});
    (image.closest("a.image-reference") ?? image).replaceWith(button);  // Sphinx links some to their files
    button.append(image);
    button.onclick = () => {
      const copy = Object.assign(new Image(), {src: image.src, alt: image.alt});
      copy.style.width = `${1.6 * image.width}px`;
      dialog.replaceChildren(copy);
      dialog.showModal();
    };
  }
});
